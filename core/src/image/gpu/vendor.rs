//! The makers of GPUs.

/// Whose GPUs some code is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    /// nvptx64.
    Nvidia,
    /// amdgcn.
    Amd,
}

impl Vendor {
    /// Both of them.
    pub const ALL: [Self; 2] = [Self::Nvidia, Self::Amd];

    /// The vendor of an architecture such as `sm_90` or `gfx942:xnack+`.
    pub fn of_arch(arch: &str) -> Option<Self> {
        let is_model = |model: &str| {
            model.len() >= 2
                && model.starts_with(|c: char| c.is_ascii_digit())
                && model.chars().all(|c| c.is_ascii_alphanumeric())
        };
        if let Some(model) = arch.strip_prefix("sm_") {
            return is_model(model).then_some(Self::Nvidia);
        }

        let mut parts = arch.strip_prefix("gfx")?.split(':');
        let is_feature =
            |part: &str| matches!(part.strip_suffix(['+', '-']), Some("xnack" | "sramecc"));
        (is_model(parts.next()?) && parts.all(is_feature)).then_some(Self::Amd)
    }

    /// The vendor of a target triple, whichever system that names.
    pub fn of_triple(triple: &str) -> Option<Self> {
        match triple.split_once('-')?.0 {
            "nvptx64" => Some(Self::Nvidia),
            "amdgcn" => Some(Self::Amd),
            _ => None,
        }
    }

    /// Its target triple, which also names the folder that has its device runtime.
    pub fn triple(self) -> &'static str {
        match self {
            Self::Nvidia => "nvptx64-nvidia-cuda",
            Self::Amd => "amdgcn-amd-amdhsa",
        }
    }

    /// The GPU that stands for all of its own, when some code names none.
    pub fn default_arch(self) -> &'static str {
        match self {
            Self::Nvidia => "sm_70",
            Self::Amd => "gfx90a",
        }
    }
}

/// The threads in a warp of this architecture. It differs among AMD's GPUs.
pub fn warp_size_of(arch: &str) -> u32 {
    let generation = arch.strip_prefix("gfx").and_then(|model| model.chars().next());
    if matches!(generation, Some('6'..='9')) { 64 } else { 32 }
}
