//! Following sessions as an approver, with no command to show.

use nix::sys::signal::Signal;
use realm_proto::api::Happened;

use super::keys::{CTRL_C, Keyboard, Meaning};
use super::prompt::Asker;
use super::terminal::Typed;
use super::{Signals, Streams, Terminal, Watch, signals, wait};
use crate::describe;
use crate::failure::Result;
use crate::output::{self, Format};

/// Prints the events that are `shown`, and on a terminal asks the questions, until a signal ends it.
pub fn follow(
    mut watch: Watch,
    format: Format,
    shown: impl Fn(&Happened) -> bool,
    on_subscribed: impl FnOnce() -> Result<()>,
) -> Result<()> {
    let signals = Signals::catch()?;
    let terminal = Terminal::of(&Streams::inspect());
    let mut terminal = terminal.filter(|terminal| terminal.is_exclusive() && format == Format::Text);
    let (mut asker, mut keyboard) = (Asker::default(), Keyboard::default());
    let mut events = watch.update(true);
    on_subscribed()?;
    loop {
        let prompts = terminal.as_ref().is_some_and(Terminal::is_foreground);
        events.retain(|event| {
            shown(&event.what) && !(prompts && matches!(event.what, Happened::Approval { .. }))
        });
        if let Some(terminal) = &mut terminal {
            asker.update(&mut watch, terminal);
            if !asker.is_asking() {
                terminal.release();
            }
        }
        if !asker.is_asking() {
            let name_session = watch.session_id().is_none();
            let lines = events
                .drain(..)
                .map(|event| format.render(&event, |_| describe::event(&event, name_session)));
            output::print(&lines.collect::<String>())?;
        }
        events.extend(watch.update(true));
        let is_behind = (!events.is_empty() && !asker.is_asking()).then(std::time::Instant::now);
        let recheck = terminal.as_ref().and_then(|terminal| terminal.recheck(false));
        let interests =
            [signals.interest(), watch.interest(), terminal.as_ref().and_then(Terminal::interest)];
        let [signalled, notified, typed] =
            wait(interests, &[is_behind, watch.deadline(), asker.deadline(), recheck])?;
        if notified {
            watch.read();
            events.extend(watch.update(true));
        }
        if let Some(terminal) = terminal.as_mut().filter(|_| typed) {
            let Typed::Keys(keys) = terminal.read() else { break };
            let strokes = keyboard.decode(&keys);
            if !asker.takes(&strokes, terminal)
                && strokes.iter().any(|stroke| stroke.meaning == Meaning::Key(CTRL_C))
            {
                break;
            }
        }
        match signalled.then(|| signals.next()).flatten() {
            None | Some(Signal::SIGWINCH) => {}
            Some(Signal::SIGCONT) => terminal.iter_mut().for_each(Terminal::continued),
            Some(Signal::SIGTSTP) => signals::suspend(),
            Some(_) => break,
        }
    }
    if let Some(terminal) = &terminal {
        asker.close(terminal);
    }
    Ok(())
}
