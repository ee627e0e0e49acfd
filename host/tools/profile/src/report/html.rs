//! The profile as one page. It has no script and loads nothing, and its policy forbids both.

use std::fmt::{self, Display};

use offramp_system::text::printable_lines;

use super::units::{ShortPaths, duration, percent, share, size};
use super::{DeviceUse, Finding, Process, Report, Stretch};

const STYLE: &str = include_str!("page.css");

/// The drawings' own units. They stretch to the page.
const WIDTH: f64 = 10_000.0;
const HEIGHT: f64 = 100.0;

const TICKS: u64 = 8;
const ZOOMS: [u32; 4] = [1, 4, 16, 64];

/// A program's text, which stays text in an element or an attribute.
struct Escaped<'a>(&'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        printable_lines(self.0).chars().try_for_each(|c| match c {
            '&' | '<' | '>' | '"' | '\'' => write!(out, "&#{};", u32::from(c)),
            _ => write!(out, "{c}"),
        })
    }
}

fn each<T>(items: impl IntoIterator<Item = T>, show: impl FnMut(T) -> String) -> String {
    items.into_iter().map(show).collect()
}

/// Tells a name's spans from its neighbours', and is the same in its table's row.
fn hue(name: &str) -> u32 {
    name.bytes().fold(0, |hue: u32, byte| (hue * 47 + u32::from(byte) * 101) % 360)
}

impl Report {
    pub(super) fn page(&self) -> String {
        let (title, paths) = (self.title(), ShortPaths::of(self));
        let sections = [
            self.time_section(),
            self.timelines(),
            self.finding_section(&paths),
            self.tables(&paths),
        ];
        format!(
            "<!doctype html>\n<html lang=en><meta charset=utf-8>\n\
             <meta http-equiv=Content-Security-Policy content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
             <meta name=viewport content=\"width=device-width\">\n<title>Offramp: {0}</title>\n\
             <style>\n{STYLE}</style>\n<h1>Offramp: {0}</h1>\n{1}</html>\n",
            Escaped(&title),
            sections.concat()
        )
    }

    fn time_section(&self) -> String {
        let total: u64 = self.time.total();
        let parts = || self.time.parts().into_iter().enumerate();
        let bar: String = each(parts(), |(index, (_, time))| {
            format!("<i class=part{index} style=\"width:{:.2}%\"></i>", percent(time, total))
        });
        let mut figures: String = each(parts(), |(index, (name, time))| {
            let (time, share) = (duration(time), share(time, total));
            format!("<div><b>{time}</b><i class=\"key part{index}\"></i>{name}, {share}</div>")
        });

        let peak: u64 = self.fullest_device().map_or(0, |(_, device)| device.peak_bytes);
        let waste: u64 = self.time.waste_ns;
        figures += &format!(
            "<div><b>{}</b>peak of device memory</div><div class=waste><b>{}</b>waste, {}</div>",
            size(peak),
            duration(waste),
            share(waste, total)
        );
        format!(
            "<section id=time><div class=bar>{bar}</div><div class=figures>{figures}</div></section>\n"
        )
    }

    fn timelines(&self) -> String {
        let longest: u64 = self.processes.iter().map(|it| it.elapsed_ns).max().unwrap_or(0).max(1);
        let zooms: String = each(ZOOMS, |zoom| {
            let checked: &str = if zoom == 1 { " checked" } else { "" };
            format!(
                "<input type=radio name=zoom id=zoom{zoom}{checked}><label for=zoom{zoom}>{zoom}&times;</label>"
            )
        });
        let ticks: String =
            each(0..TICKS, |tick| format!("<span>{}</span>", duration(longest / TICKS * tick)));
        let devices: String = each(&self.processes, |process| {
            each(&process.devices, |device| self.timeline(process, device, longest))
        });
        format!(
            "<section id=timelines><h2>Timeline</h2>{zooms}\n\
             <div class=scroll><div class=track><div class=ticks>{ticks}</div>\n{devices}</div></div></section>\n"
        )
    }

    fn timeline(&self, process: &Process, device: &DeviceUse, longest: u64) -> String {
        let x = |time: u64| time as f64 / longest as f64 * WIDTH;
        let lane = |name: &str, shapes: String| {
            format!(
                "<div class=lane><span>{name}</span><svg viewBox=\"0 0 {WIDTH} {HEIGHT}\" \
                 preserveAspectRatio=none>{shapes}</svg></div>\n"
            )
        };

        // A span that stands for several calls is as tall as they were busy.
        let block = |span: &Stretch<String>| {
            let len: u64 = span.end_ns.saturating_sub(span.start_ns).max(1);
            let height: f64 =
                (HEIGHT * span.busy_ns as f64 / len as f64).clamp(HEIGHT / 8.0, HEIGHT);
            let calls =
                if span.calls > 1 { format!(", {} calls", span.calls) } else { String::new() };
            format!(
                "<rect x={:.2} y={:.0} width={:.2} height={height:.0} style=\"--hue:{}\">\
                 <title>{}{calls}: {}, at {}</title></rect>",
                x(span.start_ns),
                HEIGHT - height,
                x(len),
                hue(&span.name),
                Escaped(&span.name),
                duration(span.busy_ns),
                duration(span.start_ns)
            )
        };

        let y = |bytes: u64| HEIGHT - HEIGHT * bytes as f64 / device.peak_bytes.max(1) as f64;
        let steps: String =
            each(&device.memory, |&[time, bytes]| format!("H{:.2}V{:.1}", x(time), y(bytes)));
        let memory =
            format!("<path d=\"M0 {HEIGHT}{steps}H{:.2}V{HEIGHT}Z\"/>", x(process.elapsed_ns));
        format!(
            "<h3>{}</h3>\n{}{}{}",
            Escaped(&self.device_name(process, device)),
            lane("kernels", each(&device.kernels, block)),
            lane("copies", each(&device.copies, block)),
            lane(&format!("memory, up to {}", size(device.peak_bytes)), memory)
        )
    }

    fn finding_section(&self, paths: &ShortPaths<'_>) -> String {
        let findings: String = each(&self.findings, |finding| card(finding, paths));
        let findings: &str =
            if findings.is_empty() { "<p>No waste was found.</p>" } else { &findings };
        format!("<section id=findings><h2>Waste</h2>\n{findings}</section>\n")
    }

    fn tables(&self, paths: &ShortPaths<'_>) -> String {
        let total: u64 = self.time.total();
        let row = |name: &str, key: &str, line: &str, cells: &[String]| {
            format!(
                "<tr><td><i class=key style=\"--hue:{}\"></i>{}<td title=\"{}\">{}{}\n",
                hue(key),
                Escaped(name),
                Escaped(line),
                Escaped(paths.shorten(line)),
                each(cells, |cell| format!("<td>{}", Escaped(cell)))
            )
        };

        let kernels: String = each(&self.kernels, |it| {
            let time =
                format!("{}{}", if it.is_estimated { "~" } else { "" }, duration(it.time_ns));
            let cells = [
                time,
                share(it.time_ns, total),
                it.calls.to_string(),
                size(it.bytes_in),
                size(it.bytes_out),
            ];
            row(&it.name, &it.name, &it.line, &cells)
        });
        let copies: String = each(&self.copies, |it| {
            let (time, share) = (duration(it.time_ns), share(it.time_ns, total));
            let cells = [time, share, it.calls.to_string(), size(it.bytes), it.direction.clone()];
            row(&it.name, &format!("{} {}", it.name, it.direction), &it.line, &cells)
        });
        format!(
            "<section id=kernels><h2>Kernels</h2><table>\n\
             <tr><th>Kernel<th>Line<th>Time<th>Share<th>Calls<th>In<th>Out\n{kernels}</table></section>\n\
             <section id=copies><h2>Copies</h2><table>\n\
             <tr><th>Variable<th>Line<th>Time<th>Share<th>Calls<th>Size<th>Direction\n{copies}</table></section>\n"
        )
    }
}

/// Sets what stands between backticks as code.
fn prose(text: &str) -> String {
    each(text.split('`').enumerate(), |(index, part)| match index % 2 {
        0 => Escaped(part).to_string(),
        _ => format!("<code>{}</code>", Escaped(part)),
    })
}

fn card(finding: &Finding, paths: &ShortPaths<'_>) -> String {
    let own: Option<u32> =
        finding.line.rsplit_once(':').and_then(|(_, number)| number.parse().ok());
    let source: String = each(&finding.source, |(number, text)| {
        let tag: &str = if Some(*number) == own { "mark" } else { "span" };
        format!("<{tag}>{number:>5}  {}</{tag}>", Escaped(text))
    });
    format!(
        "<article><div><h3>{} &middot; {}</h3><p>{}.</p><p><b>Fix:</b> {}.</p></div><pre>{source}</pre></article>\n",
        Escaped(paths.shorten(&finding.line)),
        finding.cost(),
        prose(&finding.headline(usize::MAX)),
        prose(&finding.fix)
    )
}
