//! Finds the objects whose records all start another one of the same log, as when it grew, or was rotated or compressed.
//! A search leaves them out.
//!
//! Each object is read once for its fingerprint, and two that start alike are compared once. The catalog keeps both answers.

use std::collections::HashMap;
use std::sync::Arc;

use logbale_catalog::{ArchivedObject, Growth};
use logbale_records::Rules;
use logbale_records::names::{rotated, uncompressed};
use logbale_task_io::{Key, Location, ObjectId};

use super::fingerprint::{Digest, Fingerprint};
use crate::selection::Selection;
use crate::{Query, Result, Scope};

/// An object is compared with so many that start as it does, out of so many next larger ones.
const MAX_TRIES: usize = 8;
const MAX_LOOKED_AT: usize = 1024;

/// How far rotation has taken a file.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Stage {
    Live,
    Numbered(u32),
    /// It keeps this name.
    Dated,
}

/// One version under one of a log's names.
struct Version {
    object: ArchivedObject,
    stage: Stage,
}

impl Version {
    /// With the key that its log is written under.
    fn of(object: ArchivedObject) -> (Key, Self) {
        let (live, stage) = match rotated(&object.meta.key) {
            Some(rotated) => (rotated.live, rotated.number.map_or(Stage::Dated, Stage::Numbered)),
            None => (uncompressed(&object.meta.key).to_vec(), Stage::Live),
        };
        (Key(live), Self { object, stage })
    }

    fn age(&self) -> (i64, ObjectId) {
        (self.object.meta.modified_ns, self.object.id)
    }

    /// Whether `other` may be the same file at a later time, by their names.
    fn may_become(&self, other: &Self) -> bool {
        let (key, other_key) = (&self.object.meta.key, &other.object.meta.key);
        match (self.stage, other.stage) {
            // A file that starts again under the same name may start as it did before.
            _ if key == other_key => other.age() > self.age(),
            (Stage::Live, _) => true,
            (Stage::Numbered(number), Stage::Numbered(later)) => number <= later,
            _ => uncompressed(key) == uncompressed(other_key),
        }
    }
}

/// What all the keys of the log `live` start with.
fn stem(live: &Key) -> &[u8] {
    let extension = memchr::memrchr(b'.', live.file_name()).map_or(0, |at| live.file_name().len() - at);
    &live[..live.len() - extension]
}

/// An object, and those that may repeat it, with the likeliest last.
struct Suspect<'a> {
    object: &'a ArchivedObject,
    print: &'a Fingerprint,
    others: Vec<(&'a ArchivedObject, &'a Fingerprint)>,
}

fn suspects_in<'a>(log: &'a [Version], prints: &'a HashMap<ObjectId, Fingerprint>) -> Vec<Suspect<'a>> {
    let mut log: Vec<_> = log.iter().filter_map(|version| Some((version, prints.get(&version.object.id)?))).collect();
    log.sort_by_key(|(version, print)| (print.body_len, print.len, version.stage, version.age()));
    let mut by_head: HashMap<_, Vec<usize>> =
        log.iter().filter_map(|(_, print)| Some((print.head()?, Vec::new()))).collect();
    for (index, (_, print)) in log.iter().enumerate() {
        for head in print.heads.iter().copied().enumerate() {
            by_head.get_mut(&head).into_iter().for_each(|alike| alike.push(index));
        }
    }
    let suspect = |(index, &(version, print)): (usize, &(&'a Version, &'a Fingerprint))| {
        let alike = &by_head[&print.head()?];
        let larger =
            alike[alike.partition_point(|&other| other <= index)..].iter().take(MAX_LOOKED_AT).map(|&other| log[other]);
        let may_repeat = |(other, _): &(&Version, _)| {
            // Text with no digit has no time, so files that stood side by side may each have had it.
            let stood_beside = version.object.archive == other.object.archive && version.stage != other.stage;
            version.may_become(other) && (print.has_digit || !stood_beside)
        };
        let mut others: Vec<_> =
            larger.filter(may_repeat).take(MAX_TRIES).map(|(other, print)| (&other.object, print)).collect();
        others.reverse();
        Some(Suspect { object: &version.object, print, others })
    };
    log.iter().enumerate().filter_map(suspect).collect()
}

impl Query {
    /// The objects in `scope` that another one there repeats. `within` has them all, unless that is the whole dataset.
    pub(crate) async fn repeated(
        &self,
        scope: &Scope,
        within: Option<&Selection>,
        rules: &Arc<Rules>,
    ) -> Result<Selection> {
        let mut repeated = Selection::default();
        let is_searched = |object: &ArchivedObject| {
            object.content_size > 0 && within.is_none_or(|within| within.contains(object.archive, object.ordinal))
        };
        for Location { store, key: root } in self.roots(scope).await? {
            let (mut open, mut next) = (HashMap::<Key, Vec<Version>>::new(), Some(root.clone()));
            while let Some(first) = next {
                let page = self.catalog.objects_with_siblings(&scope.dataset, &store, &first).await?;
                next = page.next.filter(|next| next.starts_with(&root));
                for (live, version) in page.objects.into_iter().filter(is_searched).map(Version::of) {
                    open.entry(live).or_default().push(version);
                }
                let mut whole: HashMap<_, _> = open
                    .extract_if(|live, _| !next.as_ref().is_some_and(|next| next.starts_with(stem(live))))
                    .collect();
                // A live name with only one version is no sibling by itself.
                let lacking =
                    whole.iter().filter(|(live, log)| log.iter().all(|version| version.object.meta.key != **live));
                let lacking: Vec<_> = lacking.map(|(live, _)| live).collect();
                for object in
                    self.catalog.versions_of(&scope.dataset, &store, &lacking).await?.into_iter().filter(is_searched)
                {
                    let log = whole.get_mut(&object.meta.key);
                    log.into_iter().for_each(|log| log.push(Version { object: object.clone(), stage: Stage::Live }));
                }
                self.find_repeats(whole.into_values().map(without_loners).collect(), rules, &mut repeated).await?;
            }
        }
        Ok(repeated)
    }

    async fn find_repeats(&self, logs: Vec<Vec<Version>>, rules: &Arc<Rules>, repeated: &mut Selection) -> Result<()> {
        let prints = self.fingerprints(logs.iter().flatten().map(|version| &version.object).collect(), rules).await?;
        let mut suspects: Vec<_> = logs.iter().flat_map(|log| suspects_in(log, &prints)).collect();
        let ids: Vec<_> =
            suspects.iter().filter(|suspect| !suspect.others.is_empty()).map(|suspect| suspect.object.id).collect();
        let growths = self.catalog.growths(&ids).await?.into_iter();
        let mut known: HashMap<_, _> = growths.map(|growth| ((growth.older, growth.newer), growth.grew)).collect();
        while !suspects.is_empty() {
            suspects.retain_mut(|Suspect { object, print, others }| {
                while let Some((other, other_print)) = others.last() {
                    let is_same =
                        (print.body_len == other_print.body_len).then(|| print.body_hash == other_print.body_hash);
                    match is_same.or_else(|| known.get(&(object.id, other.id)).copied()) {
                        None => return true,
                        Some(false) => drop(others.pop()),
                        Some(true) => {
                            repeated.insert(object);
                            break;
                        }
                    }
                }
                false
            });
            self.compare(&suspects, rules, &mut known).await?;
        }
        Ok(())
    }

    async fn fingerprints(
        &self,
        mut objects: Vec<&ArchivedObject>,
        rules: &Arc<Rules>,
    ) -> Result<HashMap<ObjectId, Fingerprint>> {
        let stored =
            self.catalog.fingerprints(&objects.iter().map(|object| object.id).collect::<Vec<_>>()).await?.into_iter();
        let mut prints: HashMap<_, _> =
            stored.filter_map(|(id, bytes)| Some((id, rmp_serde::from_slice(&bytes).ok()?))).collect();
        objects.retain(|object| !prints.contains_key(&object.id));
        let (objects, mut new) = (objects.into_iter().map(|object| (object, Vec::new())).collect(), Vec::new());
        let keep = |id, print: Fingerprint, _: &_| {
            new.push((id, rmp_serde::to_vec(&print).expect("plain data always encodes")));
            prints.insert(id, print);
        };
        self.digest(objects, rules, keep).await?;
        warn_unless_kept(self.catalog.add_fingerprints(&new).await);
        Ok(prints)
    }

    /// Compares each suspect with its likeliest other. One that cannot be read repeats nothing.
    async fn compare(
        &self,
        suspects: &[Suspect<'_>],
        rules: &Arc<Rules>,
        known: &mut HashMap<(ObjectId, ObjectId), bool>,
    ) -> Result<()> {
        let mut by_other = HashMap::<_, (&ArchivedObject, Vec<&Suspect<'_>>)>::new();
        for (suspect, (other, _)) in suspects.iter().filter_map(|suspect| Some(suspect).zip(suspect.others.last())) {
            known.insert((suspect.object.id, other.id), false);
            by_other.entry(other.id).or_insert((other, Vec::new())).1.push(suspect);
        }
        let lens = |suspects: &[&Suspect<'_>]| suspects.iter().map(|suspect| suspect.print.body_len).collect();
        let (objects, mut growths) =
            (by_other.values().map(|(other, suspects)| (*other, lens(suspects))).collect(), Vec::new());
        let keep = |newer, _, digest: &Digest| {
            growths.extend(by_other[&newer].1.iter().map(|Suspect { object, print, .. }| Growth {
                older: object.id,
                newer,
                grew: digest.beginning(print.body_len).is_some_and(|hash| hash.0 == print.body_hash),
            }));
        };
        self.digest(objects, rules, keep).await?;
        known.extend(growths.iter().map(|growth| ((growth.older, growth.newer), growth.grew)));
        warn_unless_kept(self.catalog.add_growths(&growths).await);
        Ok(())
    }
}

/// Leaves out the versions whose names are related to no other's, so that they are never read for this.
fn without_loners(mut log: Vec<Version>) -> Vec<Version> {
    let mut names = HashMap::<_, usize>::new();
    log.iter().for_each(|version| *names.entry(uncompressed(&version.object.meta.key).to_vec()).or_default() += 1);
    let has_live = log.len() > 1 && log.iter().any(|version| version.stage == Stage::Live);
    let is_numbered = |version: &Version| matches!(version.stage, Stage::Numbered(_));
    let numbered = log.iter().filter(|version| is_numbered(version)).count();
    log.retain(|version| {
        has_live || (is_numbered(version) && numbered > 1) || names[uncompressed(&version.object.meta.key)] > 1
    });
    log
}

fn warn_unless_kept(kept: logbale_catalog::Result<()>) {
    if let Err(error) = kept {
        tracing::warn!("the next search must compare versions again: {error}");
    }
}
