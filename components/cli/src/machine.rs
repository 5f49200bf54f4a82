//! This machine's name in a catalog that several share.

use std::fs;
use std::path::Path;

use anyhow::Result;
use logbale_store::host_name;

use crate::problem::usage;
use crate::settings::read_text;

/// In the home. It keeps the name through a change of the host's, as when a container is made anew.
pub const MACHINE_FILE: &str = "machine";
const MAX_LEN: usize = 100;

fn is_allowed(character: char) -> bool {
    character.is_ascii_alphanumeric() || ".-_".contains(character)
}

/// The name that was `given`, or else the one in the home, or else one that is made from the host's.
pub fn name(given: Option<String>, home: &Path) -> Result<String> {
    let saved = || read_text(&home.join(MACHINE_FILE)).map(|text| text.filter(|text| !text.trim().is_empty()));
    let Some(name) = given.map_or_else(saved, |name| Ok(Some(name)))? else {
        // Many hosts are called `localhost` or `ubuntu`.
        let id = fs::read("/etc/machine-id").ok().filter(|id| !id.trim_ascii().is_empty());
        let suffix = id.map(|id| format!("-{}", &blake3::hash(&id).to_hex()[..4])).unwrap_or_default();
        return Ok(host_name().replace(|character| !is_allowed(character), "-") + &suffix);
    };
    let name = name.trim_start_matches('\u{feff}').trim();
    if !(1..=MAX_LEN).contains(&name.len()) || !name.chars().all(is_allowed) {
        return Err(usage(format!(
            "{name:?} cannot name this machine: use up to {MAX_LEN} letters, digits, '.', '-' and '_'"
        )));
    }
    Ok(name.to_owned())
}
