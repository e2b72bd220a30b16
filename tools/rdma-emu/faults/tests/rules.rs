// SPDX-License-Identifier: GPL-2.0

//! Rules: their text, the occasions that they pick, and the protocol that changes them.

use rdma_emu_faults::{Faults, Field, Kind, Target, control, interrupts};

const TARGETS: &[Target] = &[
    Target::new("a").with(4, &[Field::new("size", 2, 2)]),
    Target::new("b"),
];

static LIE: Kind = Kind::new("lie").on(TARGETS).with(&[Field::word("r#type")]);
static BLIP: Kind = Kind::new("blip").on(TARGETS).on_first_by_default().once();

fn with(rules: &[&str]) -> Faults {
    let faults = Faults::new(&[&LIE, &BLIP]);
    faults.add(rules).unwrap();
    faults
}

/// Returns which of the first `occasions` a rule picks.
fn picks(rule: &str, kind: &Kind, target: &str, occasions: u32) -> Vec<u32> {
    let faults = with(&[rule]);
    let picked = Vec::from_iter((0..occasions).filter(|_| faults.fire_on(kind, target).is_some()));
    assert_eq!(faults.counts(), [(picked.len() as u64, rule.into())]);
    picked
}

#[test]
fn triggers_pick_occasions() {
    assert_eq!(picks("lie", &LIE, "b", 3), [0, 1, 2]);
    assert_eq!(picks("lie,after=2,count=3", &LIE, "a", 9), [2, 3, 4]);
    assert_eq!(picks("lie,on=a", &LIE, "b", 3), []);
    assert_eq!(picks("lie", &BLIP, "a", 3), []);
    assert_eq!(picks("blip", &BLIP, "a", 3), [0]);
    assert_eq!(picks("blip", &BLIP, "b", 3), []);
    assert_eq!(picks("blip,on=b,count=0x2", &BLIP, "b", 3), [0, 1]);
}

#[test]
fn a_seed_decides_chances() {
    let first = picks("lie,chance=0.1,seed=7", &LIE, "a", 10_000);
    assert!((900..1100).contains(&first.len()), "{}", first.len());
    assert_eq!(first, picks("lie,seed=7,chance=0.1", &LIE, "a", 10_000));
    assert_ne!(first, picks("lie,chance=0.1,seed=8", &LIE, "a", 10_000));
    let other_kind = picks("blip,chance=0.1,seed=7,count=9999", &BLIP, "a", 10_000);
    assert_ne!(first, other_kind);
    assert_eq!(picks("lie,chance=0", &LIE, "a", 10_000), []);
}

#[test]
fn spent_rules_disarm_and_keep_their_counts() {
    let faults = with(&["lie,count=1", "lie,count=1,type=3"]);
    let values = [(); 3].map(|()| faults.fire_on(&LIE, "a").map(|hit| hit.value("type")));
    assert_eq!(values, [Some(None), Some(Some(3)), None]);
    assert!(!faults.is_armed());
    assert_eq!(faults.counts().len(), 2);
}

#[test]
fn a_lie_changes_its_fields_alone() {
    let told = |rule: &str, length| {
        let mut bytes = vec![9; length];
        let hit = with(&[rule]).fire_on(&LIE, "a");
        hit.unwrap().overwrite(&mut bytes);
        bytes
    };
    let rule = "lie,size=0x102,on=a,type=1";
    assert_eq!(told(rule, 9), [1, 0, 0, 0, 9, 9, 2, 1, 9]);
    assert_eq!(told(rule, 7), [1, 0, 0, 0, 9, 9, 9]);

    let seeded = (0..50).map(|seed| told(&format!("lie,seed={seed}"), 9));
    let changed = seeded.map(|bytes| (bytes[..4] != [9; 4], bytes[4..] != [9; 5]));
    let changed = std::collections::BTreeSet::from_iter(changed);
    assert_eq!(Vec::from_iter(changed), [(false, true), (true, false)]);
}

#[test]
fn bad_rules_are_explained_and_add_nothing() {
    let faults = with(&[]);
    for (rule, reason) in [
        ("", "unknown fault \"\"; expected link-down, loss, "),
        ("lie,on=c", "unknown target \"c\"; expected a, b"),
        ("loss,on=a", "unknown key \"on\"; expected after, "),
        ("lie,on=b,size=1", "unknown key \"size\""),
        ("lie,", "expected KEY=VALUE"),
        ("lie,count=1,count=2", "count is given twice"),
        ("lie,after=-1", "after must be a number"),
        ("lie,chance=NaN", "chance must be a number from 0 to 1"),
        ("lie,chance=1.1", "chance must be a number from 0 to 1"),
        ("delay,ms=65536", "ms must be a number from 0 to 65535"),
    ] {
        let error = faults.add(&["blip", rule]).unwrap_err().to_string();
        assert!(error.starts_with(reason), "{rule}: {error}");
    }
    assert!(faults.add(&["blip"; 65]).is_err());
    assert_eq!(faults.counts(), []);
    faults.add(&["blip"; 64]).unwrap();
}

#[test]
fn interrupts_are_lost_and_made_up() {
    let faults = with(&["lost-interrupt,on=1", "spurious-interrupt,on=2,count=2"]);
    assert!(interrupts::has_work(&faults, 3) && !interrupts::has_work(&faults, 2));
    let signalled = [0b011, 0b100, 0, 0].map(|raised| interrupts::disturb(&faults, 3, raised));
    assert_eq!(signalled, [0b101, 0b100, 0b100, 0]);
    assert!(!interrupts::has_work(&faults, 3));
}

#[test]
fn requests_get_one_reply_each() {
    let (faults, long) = (with(&[]), "x".repeat(10_000));
    let input = format!(
        "\n# 7\nadd blip loss\nshow\n{long}\nadd\nclear blob\nclear blip\nshow\nclear\nshow\nadd lie"
    );
    let mut output = Vec::new();
    let answer = |words: &[&str]| {
        let reply = control::obey(&faults, words);
        faults.fire_on(&BLIP, "a");
        reply
    };
    control::serve(input.as_bytes(), &mut output, answer).unwrap();
    let output = String::from_utf8(output).unwrap();
    let starts = output.lines().map(|line| &line[..line.len().min(6)]);
    assert_eq!(
        Vec::from_iter(starts).join("|"),
        "# 7|ok|1 blip|0 loss|ok|error:|error:|error:|ok|0 loss|ok|ok|ok"
    );
    assert_eq!(faults.counts(), [], "an unfinished line is no request");
}
