use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::lexer::MAX_STRING_BYTES;
use super::*;

/// In these tables `^` is ESC, `$ST` ends a string, and `$BEL` is the bell.
fn bytes(notation: &str) -> Vec<u8> {
    notation.replace("$ST", "^\\").replace("$BEL", "\x07").replace('^', "\x1b").into_bytes()
}

fn filter<'a>(reads: impl IntoIterator<Item = &'a [u8]>) -> Filtered {
    let (mut filter, mut filtered) = (Filter::default(), Filtered::default());
    reads.into_iter().for_each(|read| filter.feed(read, &mut filtered, |_, _| {}));
    filtered
}

#[track_caller]
fn assert_filtered(output: &str, shown: &str, answers: &str) {
    let expected = Filtered { shown: bytes(&format!("a{shown}z")), answers: bytes(answers) };
    let written = bytes(&format!("a{output}z"));
    for size in [written.len(), 1] {
        let filtered = filter(written.chunks(size));
        let [shown, answers] = [&filtered.shown, &filtered.answers].map(|bytes| bytes.escape_ascii());
        assert!(filtered == expected, "{output:?} showed {shown} and answered {answers}");
    }
}

#[rustfmt::skip]
const NEEDED: &[&str] = &[
    "plain\r\n\t\x08$BEL", "é漢✳🙂", "^7^8^M^=^(0\x0e\x0f^(B",
    "^[m", "^[38;2;1;2;3m", "^[4:3;58:2::1:2:3m", "^[5;10H^[2J^[K^[3b^[2;20r^[2 q",
    "^[?1049;1006;2004h", "^[?2026h^[?2026l", "^[?2026$p", "^[4h",
    "^[>1u^[?u^[=5;1u^[<u", "^[>4;2m^[?4m",
    "^[c^[>c^[>0q^[6n^[?996n", "^[14t^[16t^[18t^[22;0;0t^[23;2t", "^P$qm$ST", "^P+q544e;524742$ST",
    "^]0;✳ Claude$BEL", "^]2;a;b$ST", "^kname$ST",
    "^]4;1;?;2;rgb:aa/bb/cc$BEL", "^]11;?$ST", "^]12;#ff0000$BEL^]112$BEL", "^]21;cursor=?$ST", "^]22;pointer$ST",
    "^]8;id=1;https://example.com/a;b?c$ST", "^]8;;$BEL",
    "^]9;Done$BEL", "^]9;3 tests failed$BEL", "^]9;4;1;50$ST", "^]777;notify;a;b$BEL", "^]99;i=1:d=0:p=title;Hi$ST",
    "^]133;A;click_events=1$BEL^]133;D;0$BEL", "^]633;C$BEL", "^]7501;?$BEL^]7501;state=done:msg=aGk=$ST",
    "^]52;c;aGk=$BEL", "^]52;;$ST", "^]5522;type=write$ST^]5522;type=wdata:mime=YQ==;aGk=$ST",
    "^Ptmux;^^]52;c;aGk=$BEL$ST", "^P^]52;c;aGk=$BEL$ST",
    "^P0;1;0q\"1;1;2;2#0;2;0;0;0~~-$ST", "^_Ga=T,f=100,t=d,z=-1,m=1;AAAA$ST",
    "^]1337;File=name=YQ==;width=50%;inline=1:AAAA$BEL",
    "^]1337;MultipartFile=inline=1$BEL^]1337;FilePart=AAAA$BEL^]1337;FileEnd$BEL",
];

#[rustfmt::skip]
const DROPPED: &[&str] = &[
    // The clipboard, in other spellings.
    "^]052;c;?$BEL", "^]52;c;?;$BEL", "^]52;c; ?$BEL", "^]52;?$BEL", "^[?5522h", "^[?05522h", "^[?71058h",
    // Files.
    "^]1337;File=name=YQ==:AAAA$BEL", "^]1337;File=inline=1;inline=0:AAAA$BEL", "^]1337;MultipartFile=size=1$BEL",
    "^]1337;RequestUpload=format=tgz$BEL", "^]1337;SetBackgroundImageFile=YQ==$BEL", "^]5113;ac=data;id=1$ST",
    "^_Ga=T,t=f;L2V0Yw==$ST", "^_Gt=d,t=t,i=1,q=2;L2V0Yw==$ST", "^_Ga=T, t=s;YQ==$ST", "^]46;log$BEL", "^[?46h",
    "^]7;file://host/tmp$BEL", "^]1337;CurrentDir=/tmp$BEL", "^]633;P;Cwd=/tmp$BEL", "^]9;9;C:$BEL",
    // Commands.
    "^P@kitty-cmd{\"cmd\":\"ls\"}$ST", "^P1000p$ST", "^P1000q$ST", "^]83;exec id$BEL", "^]51;Eid$ST",
    "^]9;7;\"calc\"$ST", "^]9; 7;calc$ST", "^]9;5$ST", "^]50;Command=id$BEL", "^]777;perl;id$BEL", "^]633;E;id$BEL",
    "^]1337;OpenURL=:YQ==$BEL", "^]1337;SetUserVar=a=YQ==$BEL",
    // Reports of text.
    "\x05", "^]50;?$BEL", "^]3;?WM_NAME$BEL", "^]1337;ReportVariable=YQ==$BEL", "^]4;id;?$BEL", "^]21;id=?$ST",
    "^]99;i=id:p=?;$ST", "^[18;21t", "^[21:0t", "^[4294967317t",
    // Printing, keys, the window, and other emulations.
    "^[5i", "^[?1i", "^P0;1|17/6964$ST", "^P1;0;0!zid$ST^[1*z", "^[0;59;13p", "^[3;0;0t", "^%@", "^ G", "^[?2l", "^[?38h",
    // Envelopes, and controls within a string.
    "^Ptmux;^^]7;file:///$BELtext$ST", "^Ptmux;^^]52;c;$ST", "^P^]52;c;$ST^P?$BEL$ST", "^]0;a\u{9c}\u{9d}52;c;?$BEL",
    "^]0;never ended\x18", "^]R", "^]P1aabbcc", "^Xa$ST",
];

/// Each with the reply that the program gets.
const ANSWERED: &[(&str, &str)] = &[
    ("^]52;c;?$BEL", "^]52;c;$BEL"),
    ("^]5\n2;;\0?$ST", "^]52;;$ST"),
    ("^Ptmux;^^]52;p;?$BEL$ST", "^]52;p;$BEL"),
    ("^P^]52;c;?$BEL$ST", "^]52;c;$BEL"),
    ("^]5522;type=read:id=a;Lg==$ST", "^]5522;type=read:status=EPERM:id=a$ST"),
    ("^[?5522$p", "^[?5522;0$y"),
    ("^]5113;ac=send;id=a$ST", "^]5113;ac=status;id=a;st=RVBFUk06$ST"),
    ("^_Ga=q,i=2,t=t;L3RtcA==$ST", "^_Gi=2;EPERM:send the data directly$ST"),
    ("^[21t", "^]l$ST"),
    ("^[020t", "^]L$ST"),
    ("^[7;1;1;1;1;1*y", "^P7!~0000$ST"),
    ("^P$q;id$ST", "^P0$r$ST"),
    ("^P+q6b697474792d7175657279$ST", "^P0+r6b697474792d7175657279$ST"),
];

/// Each with what is shown in its place.
const REWRITTEN: &[(&str, &str)] = &[
    ("^[?1049;5522;25h", "^[?1049;25h"),
    ("^]8;;file:///tmp/a.desktop$ST", "^]8;;$ST"),
    ("^]8;id=1;ssh://-oProxyCommand=id$BEL", "^]8;;$BEL"),
    ("^]133;C;cmdline_url=id$BEL", "^]133;C$BEL"),
    ("^]99;i=1:a=report:c=1;Hi$ST", "^]99;i=1;Hi$ST"),
    ("^]5522;type=write:type=read:id=a$ST", "^]5522;type=write$ST"),
    ("^]52;c;aG\r\nk=$BEL", "^]52;c;aGk=$BEL"),
    ("^Ptmux;^^[5i^^[c$ST", "^Ptmux;^^[c$ST"),
    ("^Ptmux;^^_Ga=d^^\\^^8$ST", "^Ptmux;^^_Ga=d^^\\$ST^P\\$ST^Ptmux;^^8$ST"),
    ("^Ptmux;^^Ptmux;^^^^]9;a$BEL^^\\$ST", "^Ptmux;^^Ptmux;^^^^]9;a$BEL^^\\$ST^P\\$ST"),
    ("^]0;never ended^[1m", "^[1m"),
    ("^^[5i]52;c;?$BEL", "]52;c;?$BEL"),
    ("\u{9d}52;c;?\u{9c}\u{9b}21t", "52;c;?21t"),
    ("**\x18B00", "**B00"),
    ("::TRZSZ:^[5iTRANSFER::TRZSZ:TRANSFER:S", "::TRZSZ:TRANSFER_:TRZSZ:TRANSFER:S"),
];

#[test]
fn what_programs_need_passes_unchanged() {
    NEEDED.iter().for_each(|output| assert_filtered(output, output, ""));
}

#[test]
fn what_reaches_into_the_host_is_dropped() {
    DROPPED.iter().for_each(|output| assert_filtered(output, "", ""));
    REWRITTEN.iter().for_each(|(output, shown)| assert_filtered(output, shown, ""));
}

#[test]
fn a_dropped_question_gets_an_empty_answer() {
    ANSWERED.iter().for_each(|(output, answer)| assert_filtered(output, "", answer));
}

#[test]
fn stray_bytes_pass_unless_they_could_be_controls() {
    assert_eq!(filter([&b"caf\xe9 \x9b\xc0\x9b"[..]]).shown, b"caf\xe9 \xef\xbf\xbd\xc0\xef\xbf\xbd");
}

#[test]
fn a_sequence_past_its_limit_is_dropped_whole() {
    let data = vec![b'1'; MAX_STRING_BYTES];
    assert_eq!(filter([b"\x1b]52;c;", &data[..], b"\x07a\x1b[", &data[..999], b"mz"]).shown, b"az");
}

#[test]
fn a_repeat_fills_one_line_of_the_model_at_most() {
    let mut model = Model::new(Size { rows: 24, columns: 80 });
    Filter::default()
        .feed(b"x\x1b[65535b", &mut Filtered::default(), |kind, bytes| model.absorb(kind, bytes));
    assert_eq!(model.picture(true).iter().filter(|&&byte| byte == b'x').count(), 81);
}

/// A second parser, with a list of what is forbidden. It shares nothing with the filter.
#[derive(Default)]
struct Witness {
    forbidden: Vec<String>,
    last_printed: Option<char>,
}

impl Witness {
    fn forbid_if(&mut self, is_forbidden: bool, what: impl std::fmt::Debug) {
        self.forbidden.extend(is_forbidden.then(|| format!("{what:?}")));
    }

    /// What a terminal would make of `shown`. Since `ESC` ends a string, it sees into envelopes.
    fn findings(shown: &[u8]) -> Vec<String> {
        let mut witness = Self::default();
        vte::Parser::new().advance(&mut witness, &[shown, b"!"].concat());
        witness.forbid_if(witness.last_printed != Some('!'), "an unfinished sequence");
        // vte skips these.
        let text = String::from_utf8_lossy(shown);
        for keys in text.split("\x1b_G").skip(1).filter_map(|rest| rest.split([';', '\x1b']).next()) {
            witness.forbid_if(["t=f", "t=t", "t=s"].iter().any(|medium| keys.contains(medium)), keys);
        }
        witness.forbid_if(text.contains("::TRZSZ:TRANSFER:"), "trzsz");
        witness.forbid_if(text.contains(|c| matches!(c, '\x05' | '\x18' | '\u{80}'..='\u{9f}')), "a control");
        witness.forbidden
    }
}

impl vte::Perform for Witness {
    fn print(&mut self, c: char) {
        self.last_printed = Some(c);
    }

    fn execute(&mut self, byte: u8) {
        self.forbid_if(byte >= 0x80, byte);
    }

    fn esc_dispatch(&mut self, intermediates: &[u8], _: bool, last: u8) {
        self.forbid_if(matches!((intermediates, last), (b"%", b'@') | (b" ", _)), last);
    }

    fn csi_dispatch(&mut self, numbers: &vte::Params, intermediates: &[u8], _: bool, last: char) {
        let numbers: Vec<u16> = numbers.iter().map(|number| number[0]).collect();
        let is_forbidden = match (intermediates, last) {
            (_, 'i') | (b"", 'p') | (b"*", 'y' | 'z') => true,
            (b"", 't') => matches!(numbers[0], 1..=13 | 20 | 21),
            (b"?", 'h' | 'l') => numbers.iter().any(|mode| [2, 38, 46, 5522].contains(mode)),
            _ => false,
        };
        self.forbid_if(is_forbidden, (numbers, last));
    }

    fn hook(&mut self, numbers: &vte::Params, intermediates: &[u8], _: bool, last: char) {
        let is_control_mode = intermediates.is_empty() && numbers.iter().next() == Some(&[1000]);
        self.forbid_if(is_control_mode || !matches!(last, 'q' | 't' | '\\'), last);
    }

    fn osc_dispatch(&mut self, fields: &[&[u8]], _: bool) {
        let fields: Vec<_> = fields.iter().map(|field| String::from_utf8_lossy(field)).collect();
        let (text, field) = (fields.join(";"), |index: usize| fields.get(index).map_or("", |field| field));
        let is_forbidden = match field(0).parse().unwrap_or(u32::MAX) {
            3 | 7 | 46 | 51 | 83 | 5113 => true,
            8 => !field(2).is_empty() && !field(2).to_lowercase().starts_with("http"),
            9 => fields.len() > 2 && field(1).trim().parse().is_ok_and(|command: u32| command != 4),
            50 | 52 => text.contains('?') || text.contains("Command="),
            1337 if field(1).starts_with("File=") || field(1).starts_with("MultipartFile=") => {
                !text.contains("inline=1") || text.contains("inline=0")
            }
            1337 => ["RequestUpload", "ReportVariable", "OpenURL", "SetUserVar", "CurrentDir"]
                .iter()
                .any(|command| field(1).starts_with(command)),
            5522 => field(1).contains("type=read"),
            _ => false,
        };
        self.forbid_if(is_forbidden, text);
    }
}

/// Samples from the tables: whole, cut short, with another spliced in, or in an envelope.
fn hostile_output() -> impl Strategy<Value = Vec<u8>> {
    let firsts = ANSWERED.iter().chain(REWRITTEN).map(|(output, _)| output);
    let samples: Vec<_> = NEEDED.iter().chain(DROPPED).chain(firsts).map(|sample| bytes(sample)).collect();
    let sample = || prop::sample::select(samples.clone());
    let stray = prop::sample::select(&b"\x1b\x07\x18\x00\n\\;?[]P\x90\x9b\x9c\x9d\xc2\xe2"[..]);
    let splice = prop_oneof![sample(), prop::collection::vec(stray, 0..3)];
    let part =
        (sample(), any::<prop::sample::Index>(), splice, 0..6).prop_map(|(sample, at, splice, shape)| {
            let (head, tail) = sample.split_at(at.index(sample.len()));
            let doubled = || sample.split(|&byte| byte == 0x1b).collect::<Vec<_>>().join(&b"\x1b\x1b"[..]);
            match shape {
                0 => head.to_vec(),
                1 => [b"\x1bPtmux;", &doubled()[..], b"\x1b\\"].concat(),
                2 | 3 => [head, &splice, tail].concat(),
                _ => sample,
            }
        });
    prop::collection::vec(part, 1..6).prop_map(|parts| parts.concat())
}

#[test]
fn the_witness_sees_what_is_forbidden() {
    for output in ["^]52;c;?$BEL", "^Ptmux;^^]52;c;?$BEL$ST", "^[21t", "^_Gt=f;$ST", "^P1000p$ST", "^]0;"] {
        assert!(!Witness::findings(&bytes(output)).is_empty(), "{output}");
    }
}

/// A panic in the model would end the keeper, and the session with it.
const DRAWING: &str =
    r"(\x1b\[\??([0-9]{0,2}|65535|1049)(;[0-9]{0,2})?[@-~]|\x1b[0-~]|[\x07-\x0f]|a|漢|\u{301}){0,30}";

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 1000, ..ProptestConfig::default() })]

    #[test]
    fn no_division_into_reads_lets_a_forbidden_sequence_through(output in hostile_output(), size in 1..40usize) {
        let filtered = filter(output.chunks(size));
        prop_assert_eq!(Witness::findings(&filtered.shown), Vec::<String>::new());
        prop_assert_eq!(filtered, filter([&output[..]]));
    }

    #[test]
    fn the_model_survives_any_output_and_its_picture_needs_nothing_that_is_dropped(
        steps in prop::collection::vec((DRAWING, 0..9u16, 0..9u16), 1..4),
    ) {
        let mut model = Model::new(Size { rows: 0, columns: 0 });
        for (output, rows, columns) in steps {
            model.resize(Size { rows, columns });
            Filter::default().feed(output.as_bytes(), &mut Filtered::default(), |kind, bytes| model.absorb(kind, bytes));
            let picture = model.picture(true);
            prop_assert_eq!(filter([&picture[..]]).shown.escape_ascii().to_string(), picture.escape_ascii().to_string());
        }
    }
}
