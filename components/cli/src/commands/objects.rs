//! `logbale ls` and `logbale cat`.

use std::ffi::OsStr;
use std::io::Write;
use std::process::ExitCode;

use anyhow::Result;
use futures::TryStreamExt;
use logbale_query::{Query, Scope, Versions};
use logbale_service::views::ObjectView;

use crate::app::App;
use crate::args::{Cat, Ls};
use crate::output::{stdout, tell, time, write_json};
use crate::problem::hinted;

pub async fn scope(app: &App, prefix: Option<&OsStr>, versions: Versions) -> Result<Scope> {
    let source = match prefix {
        Some(prefix) => Some(app.locate_origin(prefix).await?),
        None => None,
    };
    Ok(Scope { dataset: app.settings.dataset.clone(), source, versions })
}

/// The error for a scope with no objects.
pub async fn nothing_in(app: &App, scope: &Scope) -> Result<anyhow::Error> {
    let (dataset, known) = (&scope.dataset, app.catalog().await?.dataset_names().await?);
    if !known.contains(dataset) && !known.is_empty() {
        let known: Vec<_> = known.iter().map(|name| name.as_str()).collect();
        return Ok(hinted(
            format!("there is no dataset {dataset}"),
            format!("give --dataset one of: {}", known.join(", ")),
        ));
    }
    if known.contains(dataset)
        && app.catalog().await?.dataset(dataset).await?.retain.is_some()
        && scope.source.is_none()
    {
        let hint = "if its archives have expired, `logbale datasets set --retain off` brings back those still in their grace period";
        return Ok(hinted(format!("the dataset {dataset} has nothing"), hint));
    }
    let what = if let Versions::Only(id) = scope.versions { format!("no version {id}") } else { "nothing".to_owned() };
    let from = scope.source.as_ref().map(|source| format!(" from {source}")).unwrap_or_default();
    Ok(hinted(
        format!("the dataset {dataset} has {what}{from}"),
        "`logbale ls` lists each object by where it came from",
    ))
}

/// Fails if `scope` has no objects, since a mistyped name must not pass for a search that found nothing.
pub async fn require_some(app: &App, query: &Query, scope: &Scope) -> Result<()> {
    if query.has_any(scope).await? { Ok(()) } else { Err(nothing_in(app, scope).await?) }
}

pub async fn ls(app: &App, args: Ls) -> Result<ExitCode> {
    if let Some(path) = app.missing_catalog().filter(|_| args.prefix.is_none()) {
        tell(format_args!("note: there is no catalog at {}", path.display()));
        return Ok(ExitCode::SUCCESS);
    }
    let versions = if args.all_versions { Versions::All } else { Versions::Newest };
    let (query, scope) = (app.query().await?, scope(app, args.prefix.as_deref(), versions).await?);
    let (mut objects, mut out, mut any) = (query.objects(&scope), stdout(), false);
    while let Some(found) = objects.try_next().await? {
        any = true;
        let (location, object) = (found.object.location(), &found.object);
        let modified = time(object.meta.modified_ns.div_euclid(1_000_000));
        if args.format.json {
            write_json(&mut out, &ObjectView::from(object))?;
        } else if args.all_versions {
            writeln!(out, "{modified} {:>12} {:>8} {location}", object.meta.size, object.id)?;
        } else {
            writeln!(out, "{modified} {:>12} {location}", object.meta.size)?;
        }
    }
    if !any && (scope.source.is_some() || scope.dataset != Default::default()) {
        return Err(nothing_in(app, &scope).await?);
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}

pub async fn cat(app: &App, args: Cat) -> Result<ExitCode> {
    let versions = args.version.map_or(Versions::Newest, Versions::Only);
    let (query, scope) = (app.query().await?, scope(app, Some(&args.object), versions).await?);
    let Some(found) = query.object(&scope, None).await? else {
        require_some(app, &query, &scope).await?;
        return Err(hinted(
            format!("{} is a directory", scope.source.as_ref().map(ToString::to_string).unwrap_or_default()),
            "`logbale ls` lists its objects, and `logbale extract` restores them",
        ));
    };
    let (mut content, mut out) = (query.content(&found), stdout());
    while let Some(bytes) = content.try_next().await? {
        out.write_all(&bytes)?;
    }
    out.flush()?;
    Ok(ExitCode::SUCCESS)
}
