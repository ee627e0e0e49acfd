//! Reaching the servers, learning what they offer, and sending them away. Each step goes to all at once.

use offramp_plugin::Failure;
use offramp_system::stderr;
use offramp_worker::protocol::{
    Answer, Machine, Offer, ServerShare, StartMessage, VERSION, WorkerRequest, is_device_setting,
};
use offramp_worker::transport::mpi::{Job, USES_MPI};

use crate::carrier::Carrier;
use crate::link::{self, Link, Ticket};
use crate::settings::{MpiUse, RemoteSettings};

/// Gives each link its request before waiting for any.
pub(crate) fn ask_each<'a>(
    links: impl IntoIterator<Item = &'a Link>,
    mut post: impl FnMut(usize, &'a Link) -> Result<Ticket, Failure>,
) -> Vec<Result<Answer, Failure>> {
    let posted: Vec<(&Link, Result<Ticket, Failure>)> =
        links.into_iter().enumerate().map(|(at, link)| (link, post(at, link))).collect();
    posted.into_iter().map(|(link, ticket)| link.collect(ticket?)).collect()
}

/// The ranks in order, and then the commands.
pub(crate) struct Servers {
    pub(crate) links: Vec<Link>,
    job: Option<&'static Job>,
}

fn join(settings: &RemoteSettings) -> Result<Option<&'static Job>, Failure> {
    if settings.mpi == MpiUse::No {
        return Ok(None);
    }
    if Job::is_library_loaded() {
        return Err(Failure::new(USES_MPI));
    }
    if let MpiUse::WithTicket(file) = &settings.mpi
        && std::fs::remove_file(file).is_err()
    {
        return Err(Failure::new(
            "another process has had this job's ranks, and MPI lets only one; \
             give each program an mpirun of its own",
        ));
    }
    Job::join(settings.patience, Some(settings.patience)).map(Some).map_err(Failure::new)
}

impl Servers {
    pub(crate) fn reach(settings: &RemoteSettings) -> Result<Self, Failure> {
        // Some MPI libraries do not like a process to have children afterwards.
        let mut commands: Vec<Link> = Vec::new();
        for via in &settings.via {
            let carried = Carrier::command(via, settings.patience).map_err(|why| {
                Failure::new(format_args!("cannot run `{}`: {why}", via.display()))
            })?;
            commands.push(Link::new(carried));
        }

        let job: Option<&Job> = join(settings)?;
        let ranks = job.into_iter().flat_map(|job| (1..job.size()).map(move |rank| (job, rank)));
        let ranks = ranks.map(|(job, rank)| Link::new(Carrier::rank(job, rank, settings.patience)));
        Ok(Self { links: ranks.chain(commands).collect(), job })
    }

    /// Gives each server's offer, or the first failure.
    pub(crate) fn start(&self, plugins: &[String]) -> Result<Vec<Offer>, Failure> {
        let hello = WorkerRequest::Hello { version: VERSION };
        let answers = ask_each(&self.links, |_, link| link.post(0, &hello));
        let greeted = |(link, answer): (&Link, Result<Answer, Failure>)| match answer? {
            Answer::Hello(machine) => {
                link.set_host(&machine.host);
                Ok(machine)
            }
            _ => Err(link.unexpected()),
        };
        let machines: Vec<Machine> =
            self.links.iter().zip(answers).map(greeted).collect::<Result<_, Failure>>()?;

        let as_text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
            name.into_string().ok().zip(value.into_string().ok())
        };
        let variables = std::env::vars_os().filter_map(as_text);
        let settings: Vec<(String, String)> =
            variables.filter(|it| is_device_setting(&it.0)).collect();
        let answers = ask_each(&self.links, |at, link| {
            let alike =
                |among: &[Machine]| among.iter().filter(|&it| *it == machines[at]).count() as u16;
            let share =
                ServerShare { position: alike(&machines[..at]), others: alike(&machines) - 1 };
            let (plugins, settings) = (plugins.into(), settings.clone());
            link.post(
                0,
                &WorkerRequest::Start(
                    StartMessage { plugins, share, settings, memory: None }.into(),
                ),
            )
        });

        let offer = |(link, answer): (&Link, Result<Answer, Failure>)| match answer? {
            Answer::Started(offer) if offer.devices.len() <= u16::MAX.into() => Ok(*offer),
            _ => Err(link.unexpected()),
        };
        self.links.iter().zip(answers).map(offer).collect()
    }

    /// Ends every server. Their images' destructors run first, and may print.
    pub(crate) fn leave(&self) {
        link::begin_leaving();
        let alive: Vec<&Link> = self.links.iter().filter(|link| !link.is_lost()).collect();
        for answer in ask_each(alive, |_, link| link.post(0, &WorkerRequest::Leave)) {
            answer.map_or_else(|why| stderr::error(format_args!("at exit, {why}")), drop);
        }

        // A rank that is lost would never leave. The launcher ends a job whose rank 0 has not left.
        let is_lost_rank =
            |link: &Link| link.is_lost() && matches!(link.carrier(), Carrier::Rank(_));
        let job: Option<&Job> = self.job.filter(|_| !self.links.iter().any(is_lost_rank));
        self.links.iter().for_each(Link::close);
        job.into_iter().for_each(Job::leave);
    }
}
