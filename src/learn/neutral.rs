//! Copies a trace without the folders, the host and the date of the machine that recorded it.

use crate::catalog::{Definition, Site, SiteId, VarId};
use crate::event::{EventKind, Sink};
use crate::timeline::Cursor;
use crate::trace::Reader;
use anyhow::Result;
use std::collections::BTreeSet;
use std::path::Path;

const HOST: &str = "classroom";

/// Paths within `folders` become relative.
pub fn copy(from: &Path, to: &Path, folders: &[&Path]) -> Result<()> {
    let relative = |text: &str| {
        let strip =
            |text: String, folder: &&Path| text.replace(&format!("{}/", folder.display()), "");
        folders.iter().fold(text.to_owned(), strip)
    };
    let reader = Reader::open(from)?;
    let (catalog, mut writer) = (reader.catalog(), super::runner::create(to)?);

    // Ids are given out in order, so the first unknown one is the end.
    let sites = (1..).map(|id| (SiteId(id), catalog.site(SiteId(id))));
    let mut files = BTreeSet::new();
    for (id, site) in sites.take_while(|(_, site)| **site != Site::default()) {
        files.extend(site.file.as_deref());
        let (file, address) = (site.file.as_deref(), site.address.as_deref());
        let site =
            Site { file: file.map(relative), address: address.map(relative), ..site.clone() };
        writer.define(Definition::Site(id, site));
    }
    for (id, variable) in (1..).map(VarId).map_while(|id| Some((id, catalog.variable(id)?))) {
        writer.define(Definition::Variable(id, variable.clone()));
    }
    for file in files {
        for (&first, line) in catalog.source(file).into_iter().flatten() {
            let lines = vec![line.clone()];
            writer.define(Definition::Source { file: relative(file), first, lines });
        }
    }

    Cursor::start(&reader).replay(&reader, reader.last(), |event, _| {
        let mut event = event.clone();
        match &mut event.kind {
            EventKind::Run(run) => {
                run.command = run.command.last().map(|word| relative(word)).into_iter().collect();
                (run.began, run.job) = (None, None);
            }
            EventKind::Started(process) => {
                process.program = process.program.as_deref().map(relative);
                process.host = Some(HOST.to_owned());
            }
            EventKind::Output(bytes) => {
                if let Ok(text) = std::str::from_utf8(bytes) {
                    *bytes = relative(text).into_bytes();
                }
            }
            _ => {}
        }
        writer.event(&event);
    });
    writer.finish().error.map_or(Ok(()), |error| Err(error.into()))
}
