//! Flags, the environment, `.env` and `logbale.toml`.

use crate::support::cli::{Cli, Running};

fn with_log() -> Cli {
    let cli = Cli::new();
    cli.write("logs/a.log", "a 1\n");
    cli
}

#[test]
fn a_flag_beats_the_environment_which_beats_dot_env_which_beats_the_file() {
    let cli = with_log();
    let dataset = |line: &str, environment: &[(&str, &str)]| {
        Running::of(cli.command(line).envs(environment.iter().copied())).wait().exited(0).json()["dataset"].clone()
    };
    cli.write("home/logbale.toml", "dataset = 'file'");
    assert_eq!(dataset("compress logs --json", &[]), "file");
    cli.write(".env", "LOGBALE_DATASET=dot_env");
    assert_eq!(dataset("compress logs --json", &[]), "dot_env");
    assert_eq!(dataset("compress logs --json", &[("LOGBALE_DATASET", "environment")]), "environment");
    assert_eq!(dataset("compress logs --json --dataset flag", &[("LOGBALE_DATASET", "environment")]), "flag");
}

#[test]
fn files_saved_with_a_bom_and_crlf_mean_the_same() {
    let cli = with_log();
    cli.write("home/logbale.toml", "\u{feff}# ours\r\nto = '~/bales'\r\ntarget_archive_size = '1 GiB'\r\n");
    cli.write(".env", "\u{feff}LOGBALE_DATASET=web\r\nexport LOGBALE_LEVEL=\"2\"\r\n");
    assert_eq!(cli.ok("compress logs --json").json()["destination"], cli.path("user/bales/web").to_str().unwrap());
    assert!(cli.ok("jobs show 1").stdout.contains("level          2"));
}

#[test]
fn a_bad_flag_or_source_is_named_and_changes_nothing() {
    let cli = with_log();
    for (line, code, cause) in [
        ("compress logs --level 20", 2, "from 1 to 19"),
        ("compress logs --level -1", 2, "from 1 to 19"),
        ("compress logs --dataset ../x", 2, "cannot name a dataset"),
        ("compress logs --include (", 2, "not a valid regular expression"),
        ("compress logs --target-archive-size 5", 2, "from 1 KiB"),
        ("compress logs --target-archive-size big", 2, "--target-archive-size"),
        ("compress logs --threads 0", 2, "--threads"),
        ("compress ftp://host/logs", 2, "ftp:// is not supported"),
        ("compress logs --to s3:/logs", 2, "starts with s3://"),
        ("compress s3://", 2, "a bucket's name"),
        ("compress logs --home logs/a.log", 2, "is a file"),
        ("compress logs nowhere", 1, "there is nothing at"),
        ("compress logs --to logs/a.log", 1, "it is a file"),
        ("extract --to out", 1, "there is no catalog"),
    ] {
        cli.run(line).exited(code).said(cause);
    }
    assert_eq!(std::fs::read_dir(cli.path("")).unwrap().count(), 1);
}

#[test]
fn a_bad_file_is_named_by_its_line_and_never_quoted() {
    for (path, text, cause) in [
        ("home/logbale.toml", &b"level = 3\nlevle = 4"[..], "line 2: unknown field `levle`"),
        ("home/logbale.toml", b"level = 'hunter2'", "line 1, level: expected"),
        ("home/logbale.toml", b"[stores.a]\nsecret_access_key = hunter2", "line 2"),
        ("home/logbale.toml", b"[stores.a]\nendpoint = 'http://me:hunter2@127.0.0.1'", "must not hold credentials"),
        ("home/logbale.toml", b"\xff\xfel\0", "save it as UTF-8"),
        (".env", b"A=1\nAWS_SECRET_ACCESS_KEY=hunter2 x", ".env, line 2"),
        (".env", b"LOGBALE_DATABASE_URL=oracle://me:hunter2@127.0.0.1", "LOGBALE_DATABASE_URL must be"),
    ] {
        let cli = with_log();
        cli.write(path, text);
        assert!(!cli.run("compress logs").exited(2).said(cause).stderr.contains("hunter2"));
        assert_eq!(cli.tree("").len(), 2);
    }
}
