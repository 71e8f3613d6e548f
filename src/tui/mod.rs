//! The terminal screen, over a live run or a replay.
//!
//! A [`Session`] holds the traces and the program, the [`App`] holds what the user has chosen, and
//! each frame is drawn from a [`Scene`] of the two. Keys become an [`Action`] through one table.

#![forbid(unsafe_code)]

mod app;
mod guide;
mod header;
mod help;
mod keys;
mod menu;
mod panels;
mod query;
mod ranks;
mod scene;
mod session;
mod source;
mod terminal;
mod theme;
mod timebar;
mod widgets;

pub use app::App;
pub use guide::{Guide, GuidePane};
pub use keys::Action;
pub use menu::{Menu, MenuItem};
pub use panels::View;
pub use query::Query;
pub use scene::Scene;
pub use session::{Session, Stamp};
pub use theme::{Background, Theme};

use app::Errand;
use crossterm::event::Event;
use panels::{Panel, Request};
use query::Subject;
use std::time::{Duration, Instant};
use terminal::Terminal;

/// How long a view may prepare before a frame is drawn all the same.
const SLICE: Duration = Duration::from_millis(10);
/// The least time between frames that no key asked for.
const FRAME: Duration = Duration::from_millis(40);

#[derive(Clone, Debug, Default, clap::Args)]
#[command(next_help_heading = "Screen")]
#[group(id = "screen")]
pub struct Options {
    /// Draw with ASCII only, as is done anyway where the locale is not UTF-8
    #[arg(long)]
    ascii: bool,
    /// The colours to use; NO_COLOR turns them off
    #[arg(long, value_enum, default_value_t)]
    theme: Background,
    /// Leave the mouse to the terminal, for selecting text
    #[arg(long)]
    no_mouse: bool,
}

/// Whether there is a terminal that can show the screen.
pub fn is_possible() -> bool {
    use std::io::IsTerminal;
    std::io::stdout().is_terminal() && std::env::var_os("TERM").is_none_or(|term| term != "dumb")
}

/// Shows a session until the user, the guide or a signal ends it.
pub fn show(
    session: Session,
    options: &Options,
    mut guide: Option<&mut dyn Guide>,
) -> anyhow::Result<()> {
    let mut app = App::new(session, Theme::detect(options.theme, options.ascii));
    app.opens_on_finding = guide.is_none();
    let mut terminal = Terminal::take(!options.no_mouse)?;
    let (mut answer, mut stale, mut drawn, mut polled) = (false, true, Instant::now(), None);
    while terminal.heed_signals()? {
        app.resize(terminal.area()?);
        // A key is answered before any more of the trace is read.
        let mut changed = false;
        if !answer || polled.is_none_or(|polled: Instant| polled.elapsed() > FRAME) {
            (changed, polled) = (app.poll()?, Some(Instant::now()));
        }
        stale |= changed | guide.as_mut().is_some_and(|guide| guide.update(&mut app));
        let busy = (stale || answer) && app.work(Instant::now() + SLICE);
        if answer || terminal.is_blank() || stale && drawn.elapsed() >= FRAME {
            terminal.draw(|buffer| app.draw(buffer, guide.as_deref()))?;
            (stale, drawn) = (busy, Instant::now());
        }
        let patience = if busy || changed { Duration::from_millis(2) } else { FRAME / 2 };
        let event = terminal.event(patience)?;
        answer = event.is_some();
        let taken = match (&event, &mut guide) {
            (Some(Event::Key(key)), Some(guide)) => !app.is_modal() && guide.key(*key, &mut app),
            _ => false,
        };
        if let Some(event) = event.filter(|_| !taken) {
            app.input(&event);
        }
        match app.errand.take() {
            Some(Errand::Quit) => break,
            Some(Errand::Detach) => {
                drop(terminal);
                eprintln!("accscope: waiting for the program to end; its output goes to the trace");
                break;
            }
            Some(Errand::Suspend) => terminal.suspend()?,
            Some(Errand::Redraw) => terminal.clear()?,
            None => {}
        }
    }
    Ok(())
}
