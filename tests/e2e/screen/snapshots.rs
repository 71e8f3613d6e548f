//! Whole screens, from a trace that is written here so that no address or time varies.

use super::*;
use accscope::catalog::*;
use accscope::event::*;
use accscope::trace::{Options, Writer};
use accscope::tui::{Action, App, Background, Session, Theme};
use ratatui::buffer::Buffer;
use ratatui::layout::{Position, Rect};

const SOURCE: &str = "\
program tide
  use basin
  !$acc declare copyin(coef)
  !$acc enter data copyin(u, grid, grid%dx)
  do step = 1, 3 ! the time loop
    !$acc parallel loop present(u)
    u(:) = u(:) + 0.5d0
    !$acc update self(u)
  end do
  !$acc parallel loop present(u, drag)
  u(:) = u(:) * drag(:)
end program";

struct Script {
    writer: Writer,
    names: Interner,
}

impl Script {
    fn event(&mut self, line: Option<u32>, kind: EventKind) {
        let (file, function) = (Some("/src/tide.f90".into()), Some("tide".into()));
        let site =
            Site { file, line, function, language: Some(Language::Fortran), ..Site::default() };
        let site = line.map_or(SiteId::UNKNOWN, |_| self.names.site(site));
        self.names.fresh.drain(..).for_each(|definition| self.writer.define(definition));
        let time = self.writer.events() * 250_000;
        self.writer.event(&Event { time, process: ProcessId(0), thread: 0, site, kind });
    }

    fn item(&mut self, clause: Clause, name: &str, offset: u64, count: u64) -> Item {
        let element = Element {
            name: "real(8)".into(),
            bytes: 8,
            encoding: Encoding::Float,
            members: Vec::new(),
        };
        let var = self.names.variable(Variable {
            name: name.into(),
            element: Some(element),
            shape: vec![Dimension { lower: 1, extent: count }],
            language: Some(Language::Fortran),
            declared: name == "coef",
            ..Variable::default()
        });
        Item {
            host: 0x7f00_0000_0000 + offset,
            bytes: 8 * count,
            other: 0,
            var,
            clause,
            modifiers: Modifiers::empty(),
        }
    }

    fn directive(&mut self, line: u32, construct: Construct, items: &[Item]) {
        let (dialect, queue, waits) = Default::default();
        let directive = Directive {
            dialect,
            construct,
            routine: false,
            device: Some(0),
            queue,
            waits,
            items: items.into(),
        };
        self.event(Some(line), EventKind::Directive(directive));
    }
}

/// A folder with the trace of [`SOURCE`].
pub fn recorded() -> Scratch {
    let scratch = Scratch::new();
    let writer =
        Writer::new(std::fs::File::create_new(scratch.path(TRACE)).unwrap(), Options::default());
    let mut script = Script { writer: writer.unwrap(), names: Interner::default() };
    let lines = SOURCE.lines().map(str::to_owned).collect();
    script.writer.define(Definition::Source { file: "/src/tide.f90".into(), first: 1, lines });
    let run = accscope::event::Run { command: vec!["./tide".into()], ..Default::default() };
    script.event(None, EventKind::Run(Box::new(run)));
    let (runtime, (name, identity, visible, capacity)) =
        (Some("libgomp 12".into()), Default::default());
    let device = DeviceInfo {
        device: 0,
        kind: DeviceKind::Virtual,
        runtime,
        name,
        identity,
        visible,
        capacity,
    };
    script.event(None, EventKind::Device(Box::new(device)));

    let coef = script.item(Clause::Associate, "coef", 0, 4);
    let [u, grid, dx, drag] =
        [("u", 0x1000, 200), ("grid", 0x2000, 9), ("grid%dx", 0x3000, 100), ("drag", 0x4000, 200)]
            .map(|(name, offset, count)| script.item(Clause::CopyIn, name, offset, count));
    let with = |clause, item| Item { clause, ..item };
    let attach = Item { host: grid.host + 8, other: dx.host, ..with(Clause::Attach, dx) };
    script.directive(3, Construct::EnterData, &[coef]);
    script.directive(4, Construct::EnterData, &[u, grid, dx, attach]);
    let addresses =
        [u, grid, dx].iter().map(|item| (item.host, item.host - 0x7000_0000_0000)).collect();
    script.event(Some(4), EventKind::Placed(Placed { device: 0, addresses }));
    for step in 1..=3 {
        script.directive(6, Construct::Kernel, &[with(Clause::Present, u)]);
        script.event(Some(6), EventKind::End);
        script.directive(8, Construct::Update, &[with(Clause::CopyOut, u)]);
        script.event(None, EventKind::Output(format!("\x1b[32mstep {step}\x1b[m\r\n").into()));
    }
    script.directive(10, Construct::Kernel, &[u, drag].map(|item| with(Clause::Present, item)));
    script.event(
        Some(10),
        EventKind::Fatal("present clause: !acc_is_present (0x7f0000004000, 1600 (0x640))".into()),
    );
    script.event(None, EventKind::Finished(Some(Exit::Code(1))));
    assert!(script.writer.finish().error.is_none());
    scratch
}

#[test]
fn each_view_at_two_sizes() {
    let scratch = recorded();
    for (columns, rows) in [(80, 24), (132, 36)] {
        let mut screen = Pty::start(&mut scratch.accscope(&["replay", TRACE]), columns, rows);
        let mut all = screen.expect("not-present");
        all += &screen.press(key::DOWN).expect("grid: references");
        for (tab, text) in [
            ("Memory", "addresses"),
            ("Pages", "no managed memory"),
            ("Events", "what happened"),
            ("Findings", "Explanation"),
            ("Transfers", "direction"),
            ("Output", "step 3"),
        ] {
            all += &screen.click(tab).expect(text);
        }
        all += &screen.press("r").expect("Ranks");
        all += &screen.press("?").expect("Keys").replace(env!("CARGO_PKG_VERSION"), "x.y.z");
        insta::assert_snapshot!(format!("{columns}x{rows}"), all);
    }
}

#[test]
fn the_table_in_ascii_and_on_a_wide_screen() {
    let scratch = recorded();
    insta::assert_snapshot!("ascii", replay(&scratch, &["--ascii", TRACE]).expect("not-present"));
    let mut wide = Pty::start(&mut scratch.accscope(&["replay", TRACE]), 200, 50);
    insta::assert_snapshot!("200x50", wide.expect("not-present"));
}

proptest::proptest! {
    #![proptest_config(proptest::test_runner::Config::with_cases(16))]

    #[test]
    fn no_size_and_no_keys_make_it_panic(
        moves in proptest::collection::vec((0..140u16, 0..40u16, "[ -~]"), 60),
    ) {
        let scratch = recorded();
        let session = Session::replay(&[scratch.path(TRACE)], &Default::default(), Default::default());
        let mut app = App::new(session.unwrap(), Theme::new(Background::Dark, true, false));
        for (columns, rows, key) in moves {
            let key = crossterm::event::KeyCode::Char(key.chars().next().unwrap());
            let mut buffer = Buffer::empty(Rect::new(0, 0, columns, rows));
            app.resize(buffer.area);
            app.poll().unwrap();
            app.work(std::time::Instant::now());
            app.draw(&mut buffer, None);
            app.input(&crossterm::event::Event::Key(key.into()));
            app.act(Action::Click(Position::new(columns / 2, rows / 2)));
            app.act(Action::View(usize::from(columns % 20) + 1));
        }
    }
}
