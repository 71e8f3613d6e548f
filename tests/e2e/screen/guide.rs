//! A guide leads the real screen. The test runs itself on a pty to be that guide.

use super::*;
use accscope::tui::{self, App, Guide, GuidePane, Scene, Session, View};
use crossterm::event::{KeyCode, KeyEvent};

const GUIDED_TRACE: &str = "ACCSCOPE_TEST_GUIDED_TRACE";

struct Usher {
    began: bool,
}

impl Guide for Usher {
    fn update(&mut self, app: &mut App) -> bool {
        let begins = !std::mem::replace(&mut self.began, true);
        if begins {
            app.seek(6);
            app.reveal(0x7f00_0000_1000);
        }
        begins
    }

    fn key(&mut self, key: KeyEvent, app: &mut App) -> bool {
        assert_ne!(key.code, KeyCode::Char('!'), "the guide has tripped");
        if key.code == KeyCode::Char('1') {
            app.show(View::Transfers);
        }
        key.code == KeyCode::Char('1')
    }

    fn pane(&self, scene: &Scene) -> GuidePane {
        let lines = vec![format!("We are at event {}.", scene.model.events).into()];
        GuidePane {
            title: "Usher".into(),
            lines,
            hints: vec![("1", "the bill")],
            ..Default::default()
        }
    }
}

#[test]
fn a_guide_leads_and_its_panic_restores_the_terminal() {
    if let Some(trace) = std::env::var_os(GUIDED_TRACE) {
        let session = Session::replay(&[trace.into()], &Default::default(), Default::default());
        return tui::show(session.unwrap(), &Default::default(), Some(&mut Usher { began: false }))
            .unwrap();
    }
    let scratch = snapshots::recorded();
    let mut itself = scratch.command(std::env::current_exe().unwrap());
    itself
        .args(["screen::guide::a_guide_leads", "--nocapture"])
        .envs([(GUIDED_TRACE, TRACE), ("RUST_BACKTRACE", "0")]);
    let mut screen = Pty::start(&mut itself, 80, 24);
    let shown = screen.expect("We are at event 6.");
    assert!(shown.contains("▸u ") && shown.contains("1 the bill"), "{shown}");
    screen.press("1").expect("direction");
    screen.press("l").expect("We are at event 7.");
    assert_ne!(screen.press("!").wait(), 0);
    screen.expect("the guide has tripped");
}
