//! Run-time selection of the SIMD instruction set.

use fearless_simd::Level;

use crate::error::{Error, Result};

/// The environment variable that overrides the detected SIMD level.
const LEVEL_ENV_VAR: &str = "SNPCORE_CPU";

/// Lists the SIMD levels that this CPU supports, fastest first.
pub fn list_levels() -> Vec<(&'static str, Level)> {
    let cpu_level = Level::new();
    #[cfg(target_arch = "x86_64")]
    let simd_levels = [
        ("avx512", cpu_level.as_avx512().map(Level::Avx512)),
        ("avx2", cpu_level.as_avx2().map(Level::Avx2)),
        ("sse4", cpu_level.as_sse4_2().map(Level::Sse4_2)),
    ];
    #[cfg(target_arch = "aarch64")]
    let simd_levels = [("neon", cpu_level.as_neon().map(Level::Neon))];
    #[cfg(not(any(target_arch = "x86_64", target_arch = "aarch64")))]
    let simd_levels = [("native", Some(cpu_level))];

    let supported_levels = simd_levels.into_iter().filter_map(|(name, level)| Some((name, level?)));
    supported_levels.chain([("baseline", Level::baseline())]).collect()
}

/// Selects the level named by `SNPCORE_CPU`, or the fastest if that is unset or empty.
pub fn select_level() -> Result<(&'static str, Level)> {
    let levels = list_levels();
    let level_name = std::env::var(LEVEL_ENV_VAR).unwrap_or_default().to_lowercase();
    let entry = levels.iter().find(|(name, _)| level_name.is_empty() || *name == level_name);
    entry.copied().ok_or_else(|| {
        let names = levels.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
        Error::Input(format!(
            "{LEVEL_ENV_VAR}: expected one of {names} on this CPU, found '{level_name}'"
        ))
    })
}
