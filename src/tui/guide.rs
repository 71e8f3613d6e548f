//! The hook by which something, such as a lesson, leads the user through a run.

use super::{App, Scene};
use crossterm::event::KeyEvent;
use ratatui::text::Line;

/// Owns a pane above the time bar, sees keys before the app does, and may drive the app.
pub trait Guide {
    /// Runs before every frame. Returns whether it changed anything.
    fn update(&mut self, app: &mut App) -> bool;

    /// Returns whether it took the key. Keys meant for a prompt or the program do not come here.
    fn key(&mut self, key: KeyEvent, app: &mut App) -> bool;

    fn pane(&self, scene: &Scene) -> GuidePane;
}

/// What a guide has to say. The lines are wrapped, and the pane is made as high as they need.
#[derive(Debug, Default)]
pub struct GuidePane {
    pub title: String,
    /// Shown at the right of the title, such as `3 of 7`.
    pub remark: String,
    pub lines: Vec<Line<'static>>,
    /// Keys with what they do, shown in place of the app's own.
    pub hints: Vec<(&'static str, &'static str)>,
}
