//! Leads the screen through a lesson's steps, and takes the student's answers.

use super::Act;
use super::lesson::LETTERS;
use super::plan::Stop;
use crate::tui::{App, Guide, GuidePane, Scene, Theme, View};
use crossterm::event::{KeyCode, KeyEvent};
use ratatui::text::{Line, Span};
use std::collections::BTreeMap;
use std::path::PathBuf;

/// What the student has asked for that needs another screen.
pub enum Request {
    OtherAct,
    Edit,
    Values { program: PathBuf, line: Option<u32> },
    Finish,
}

pub struct Tutor<'a> {
    title: &'a str,
    acts: &'a [Act],
    /// The stops of all the acts, each with its act.
    stops: Vec<(usize, &'a Stop)>,
    now: usize,
    /// Whether the screen has been brought to the current stop.
    shown: bool,
    /// The choice made at each question that is over, unless it was passed.
    answers: BTreeMap<usize, Option<usize>>,
    /// Shown above the narration until the next key.
    pub aside: Option<String>,
    pub request: Option<Request>,
}

impl<'a> Tutor<'a> {
    pub fn new(title: &'a str, acts: &'a [Act]) -> Self {
        let of = |(index, act): (usize, &'a Act)| act.stops.iter().map(move |stop| (index, stop));
        let stops = acts.iter().enumerate().flat_map(of).collect();
        let answers = BTreeMap::new();
        Self { title, acts, stops, now: 0, shown: false, answers, aside: None, request: None }
    }

    pub fn act(&self) -> &'a Act {
        &self.acts[self.stops[self.now].0]
    }

    fn stop(&self) -> &'a Stop {
        self.stops[self.now].1
    }

    fn is_asking(&self) -> bool {
        self.stop().right.is_some() && !self.answers.contains_key(&self.now)
    }

    fn is_before_fix(&self) -> bool {
        self.stops.get(self.now + 1).is_some_and(|&(next, _)| next != self.stops[self.now].0)
    }

    /// Findings would give the answers away, so they wait for the first step that opens one.
    fn keeps_findings_back(&self) -> bool {
        let act = self.stops[self.now].0;
        let opens = |&(of, stop): &(usize, &Stop)| of == act && stop.span.finding.is_some();
        let first = self.stops.iter().position(opens);
        first.is_some_and(|first| self.now < first || self.now == first && self.is_asking())
    }

    fn leave(&mut self, request: Request, app: &mut App) {
        self.request = Some(request);
        app.quit();
    }

    fn go(&mut self, to: usize, app: &mut App) {
        match self.stops.get(to) {
            None => return self.leave(Request::Finish, app),
            Some(&(act, _)) if act != self.stops[self.now].0 => self.leave(Request::OtherAct, app),
            Some(_) => {}
        }
        self.now = to;
    }

    fn lines(&self, theme: &Theme) -> Vec<Line<'static>> {
        let Stop { step, right, .. } = self.stop();
        let aside = self.aside.iter().flat_map(|aside| aside.lines());
        let mut lines: Vec<_> = aside.map(|l| Line::styled(l.to_owned(), theme.warning)).collect();
        if let Some(question) = step.ask.as_ref().filter(|_| self.is_asking()) {
            lines.push(prose(question, theme).style(theme.strong));
            lines.extend(LETTERS.iter().zip(&step.choices).map(|(letter, choice)| {
                let key = Span::styled(format!("  {letter}  "), theme.accent.bold());
                std::iter::once(key).chain(prose(choice, theme)).collect::<Line>()
            }));
            return lines;
        }
        if let Some(right) = *right {
            let (mark, style) = match self.answers[&self.now] {
                Some(chosen) if chosen == right => ("✔ Right: ", theme.good.bold()),
                Some(_) => ("✖ Not so. The answer is: ", theme.error),
                None => ("The answer is: ", theme.strong),
            };
            let answer = prose(&step.choices[right], theme);
            lines.push(std::iter::once(Span::styled(mark, style)).chain(answer).collect());
        }
        lines.push(prose(&step.say, theme));
        if self.is_before_fix() && self.act().program.is_some() {
            lines.push(prose("Press `e` to fix it yourself, or `enter` to see a fix.", theme));
        }
        if self.now + 1 == self.stops.len() {
            lines.push(Line::styled(self.closing(), theme.good.bold()));
        }
        lines
    }

    fn closing(&self) -> String {
        let given = self.answers.iter().filter(|(_, chosen)| chosen.is_some());
        let right = given.clone().filter(|&(&at, &chosen)| chosen == self.stops[at].1.right);
        match (right.count(), given.count()) {
            (_, 0) => "That is the end of the lesson.".to_owned(),
            (right, all) => format!("That is the end. You predicted {right} of {all} correctly."),
        }
    }
}

/// Narration as one paragraph, in which `code` stands out.
pub fn prose(text: &str, theme: &Theme) -> Line<'static> {
    let text = text.split_whitespace().collect::<Vec<_>>().join(" ");
    let styles = [Default::default(), theme.accent.bold()].into_iter().cycle();
    text.split('`').zip(styles).map(|(part, style)| Span::styled(part.to_owned(), style)).collect()
}

impl Guide for Tutor<'_> {
    fn update(&mut self, app: &mut App) -> bool {
        if std::mem::replace(&mut self.shown, true) {
            return false;
        }
        let (Stop { step, span, .. }, asking) = (self.stop(), self.is_asking());
        app.hide_findings(self.keeps_findings_back());
        app.show(step.view.filter(|_| !asking).unwrap_or(View::Table));
        match span.finding.filter(|_| !asking) {
            Some(finding) => app.open_finding(finding),
            None => {
                app.seek(if asking { span.before } else { span.after });
                span.host.into_iter().for_each(|host| app.reveal(host));
                if !step.at_exit {
                    app.point_at(span.site);
                }
            }
        }
        true
    }

    fn key(&mut self, key: KeyEvent, app: &mut App) -> bool {
        self.aside = None;
        let choices = if self.is_asking() { self.stop().step.choices.len() } else { 0 };
        let chosen = LETTERS[..choices].iter().position(|&c| key.code == KeyCode::Char(c));
        match (key.code, &self.act().program) {
            _ if !key.modifiers.is_empty() => return false,
            _ if chosen.is_some() => drop(self.answers.insert(self.now, chosen)),
            (KeyCode::Enter | KeyCode::Char(' '), _) if choices > 0 => {
                self.answers.insert(self.now, None);
            }
            (KeyCode::Enter | KeyCode::Char(' '), _) => self.go(self.now + 1, app),
            (KeyCode::Backspace | KeyCode::Char('p'), _) => {
                self.go(self.now.saturating_sub(1), app)
            }
            (KeyCode::Char('e'), _) => self.leave(Request::Edit, app),
            (KeyCode::Char('v'), Some(program)) => {
                let line = self.stop().span.line;
                self.leave(Request::Values { program: program.clone(), line }, app);
            }
            (KeyCode::Char('v'), None) => app.say("A recording holds no values."),
            _ => return false,
        }
        self.shown = false;
        true
    }

    fn pane(&self, scene: &Scene) -> GuidePane {
        let (act, live) = (self.stops[self.now].0, self.act().program.is_some());
        let mut hints = match self.stops.get(self.now + 1) {
            _ if self.is_asking() => {
                let letters = ["a b", "a b c", "a b c d"][self.stop().step.choices.len() - 2];
                vec![(letters, "answer"), ("enter", "show me")]
            }
            None => vec![("enter", "finish")],
            Some(_) if self.is_before_fix() => vec![("enter", "see the fix")],
            Some(_) => vec![("enter", "next")],
        };
        let others = [
            (("p", "previous"), self.now > 0),
            (("e", "fix it yourself"), live && !self.is_asking()),
            (("v", "values"), live),
        ];
        hints.extend(others.into_iter().filter_map(|(hint, applies)| applies.then_some(hint)));
        let origin = if live { "live" } else { "recorded" };
        GuidePane {
            title: format!("{}{}", if act > 0 { "Fixed: " } else { "" }, self.title),
            remark: format!("{origin}, {} of {}", self.now + 1, self.stops.len()),
            lines: self.lines(scene.theme),
            hints,
        }
    }
}
