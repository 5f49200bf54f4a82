//! Writes a week of made-up logs, about 44 MB, into the directory that it is given.

fn main() -> std::io::Result<()> {
    let directory = std::env::args_os().nth(1).unwrap_or_else(|| "samples".into());
    logbale_examples::write_tree(directory.as_ref(), 7, 2 << 20)
}
