//! The flags of the commands that list, restore and audit archived objects.

use std::ffi::OsString;

use logbale_task_io::ObjectId;

use super::Format;

#[derive(clap::Args)]
pub struct Extract {
    /// Restore only what came from here, with paths relative to it
    #[arg(value_name = "SOURCE_PREFIX")]
    pub prefix: Option<OsString>,
    /// Where the objects go
    #[arg(long, value_name = "LOCATION")]
    pub to: OsString,
    /// Give the plain content of objects that were compressed
    #[arg(long)]
    pub decoded: bool,
    /// Replace files that exist and differ
    #[arg(long)]
    pub overwrite: bool,
    /// Leave writing the files to disk to the operating system, as cp and tar do
    #[arg(long)]
    pub no_sync: bool,
    /// Restore older versions too, each beside the newest as NAME.~ID~
    #[arg(long, conflicts_with = "version")]
    pub all_versions: bool,
    /// Restore only this version, by its id in `ls --all-versions`
    #[arg(long, value_name = "ID")]
    pub version: Option<ObjectId>,
    #[command(flatten)]
    pub format: Format,
}

#[derive(clap::Args)]
pub struct Ls {
    /// List only what came from here
    #[arg(value_name = "SOURCE_PREFIX")]
    pub prefix: Option<OsString>,
    /// List older versions too
    #[arg(long)]
    pub all_versions: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(clap::Args)]
pub struct Cat {
    /// Where the object came from, as `ls` shows it
    pub object: OsString,
    /// A version's id in `ls --all-versions` [default: the newest]
    #[arg(long, value_name = "ID")]
    pub version: Option<ObjectId>,
}

#[derive(clap::Args)]
pub struct Verify {
    /// Check what came from this source, then read it, and list its objects that are not archived or differ
    #[arg(long, value_name = "SOURCE", conflicts_with = "prefix")]
    pub against: Option<OsString>,
    /// Check only what came from here
    #[arg(long, value_name = "SOURCE_PREFIX")]
    pub prefix: Option<OsString>,
    /// Print the SHA-256 of each object's newest version, as sha256sum does
    #[arg(long, conflicts_with_all = ["json", "against"])]
    pub sha256: bool,
    /// Take objects that are damaged or missing out of the catalog, so that `compress` archives them again
    #[arg(long)]
    pub forget_lost: bool,
    #[command(flatten)]
    pub format: Format,
}

#[derive(clap::Args)]
pub struct Rebuild {
    /// Where the archives are: what `compress --to` was given, or archives/ in the home
    pub location: OsString,
    /// Record the archives here without a look at where the catalog has them, as when that store is gone
    #[arg(long)]
    pub moved: bool,
    /// Say that the catalog that made these archives is gone for good, so that this one may delete them
    #[arg(long, value_name = "CATALOG", num_args = 0..=1, require_equals = true)]
    pub take_over: Option<Option<String>>,
    #[command(flatten)]
    pub format: Format,
}
