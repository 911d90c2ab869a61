//! Decision files, as people and spreadsheets save them.

use super::{Decisions, Row, Side, SixDigits};
use crate::format::ids::{FunctionId, RegionId};
use crate::format::{sniper_reuse::Reuse, sniper_stats::Stats};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const ROWS: [(RegionId, Side); 3] = [
    (RegionId::MAIN, Side::Cpu),
    (RegionId::new(1_234_567_890_123_456_789, 0), Side::Pim),
    (
        RegionId::new((-987_654_321_987_654_321_i64).cast_unsigned(), 125),
        Side::Cpu,
    ),
];

fn written(rows: &[(RegionId, Side)]) -> String {
    let rows = (0..).zip(rows).map(|(bblid, &(region, side))| Row {
        bblid,
        region,
        side,
        parallelism: 4,
        cpu_ns: 1.5e6,
        pim_ns: 2.25,
    });
    let mut text = Vec::new();
    super::write(
        &mut text,
        &["CPU only time (ns): 1".into()],
        Default::default(),
        rows,
    )
    .unwrap();
    String::from_utf8(text).unwrap()
}

/// Reads the file after a shell filter. Its heading is on line 4.
fn after(filter: &str) -> Result<Vec<(RegionId, Side)>, String> {
    let folder = tempfile::tempdir().unwrap();
    let edited = folder.path().join("edited");
    let editor = duct::cmd!("bash", "-c", filter).stdin_bytes(written(&ROWS));
    editor.stdout_path(&edited).run().unwrap();
    let decisions = Decisions::read(&edited).map_err(|error| format!("{error:#}"))?;
    Ok(decisions
        .rows()
        .iter()
        .map(|row| (row.region, row.side))
        .collect())
}

#[test]
fn edited_files_read_like_clean_ones() {
    for filter in [
        r"sed 's/$/\r/'",
        r"tr '\n' '\r'",
        r"sed '1,3d; 4s/^/\xef\xbb\xbf/'",
        "iconv -t UTF-16",
        "sed G",
        "sed '5s/0/#N\\/A/; 6s/1/#REF!/; 7s/$/.0/'",
        "head -c -1",
        "tr A-Z a-z",
        "sed 's/ P / PIM /; 5i # a comment' ",
        r"sed '6s/  */\t/g'",
        r"sed '4s/  */\t/g'",
        r"sed 's/  */\t/g'",
        r"sed '6s/$/ hot loop/; 7p'",
        r"awk '{ print $8, $2, $7 }'",
        r#"awk 'NR > 3 { $2 = (NR == 4 ? "scaDecision " : "Follower ") $2 } 1'"#,
        r#"awk -v OFS='\t' '{ $1 = $1 OFS (NR == 4 ? "My notes" : "") } 1'"#,
        r#"awk -v OFS=, '{ $1 = $1 ",\"a, b\"" } 1; END { print ",,,," }'"#,
        r"awk -v OFS=';' '{ $1 = $1 } 1' | tr . ,",
    ] {
        assert_eq!(after(filter).as_deref(), Ok(&ROWS[..]), "{filter}");
    }
}

#[test]
fn damage_is_reported_with_file_and_line() {
    for (filter, expected) in [
        ("sed 's/ P / X /'", "line 6: unknown decision \"X\""),
        ("sed 's/ P / /'", "line 6: the row"),
        ("sed 's/ P / P 7 /'", "line 6: the row has 9 columns"),
        ("head -c -2", "line 7: the row is cut off"),
        ("head -c -30", "line 7: the row"),
        (
            "sed s/1234567890123456789/1.23457E+18/",
            "line 6: a spreadsheet has rounded",
        ),
        (
            "sed s/1234567890123456789/1234567890123450000/",
            "line 6: a spreadsheet has rounded",
        ),
        (
            "sed s/987654321987654321/987654321987654000/",
            "line 7: a spreadsheet has rounded",
        ),
        ("sed 's/ 125$/ 0000000000000010/'", "line 7: the id"),
        (
            "sed '6{p; s/ P / C /}'",
            "line 7: this region is on CPU here, but on PIM on line 6",
        ),
        (
            "sed 's/version 1/version 2/'",
            "line 2: format version 2 needs a newer pimcc",
        ),
        ("sed 4d", "no heading"),
        ("head -n 4", "the file has no rows"),
    ] {
        let error = after(filter).unwrap_err();
        assert!(
            error.contains(&format!("edited: {expected}")),
            "{filter}: {error}"
        );
    }
}

#[test]
fn numbers_are_written_as_c_writes_them() {
    let numbers = [
        0.0,
        1.0 / 3.0,
        -1e-5,
        1e-4,
        100_000.0,
        999_999.7,
        1_225_614.0,
        -74_372.64,
        3.3e10,
    ];
    let words = numbers.map(|number| number.to_string()).join(" ");
    let ours = numbers
        .map(|number| format!("{} ", SixDigits(number)))
        .concat();
    assert_eq!(
        ours,
        duct::cmd!("bash", "-c", format!("printf '%g ' {words}"))
            .env("LC_ALL", "C")
            .read()
            .unwrap()
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_file_cut_anywhere_gives_an_error_or_its_first_rows(hashes: [u64; 3], block: u64, cut in 0..250usize) {
        let rows = hashes.map(|hash| (RegionId { function: FunctionId::from_hash(hash), block }, Side::Pim));
        let text = written(&rows);
        prop_assert_eq!(Decisions::parse(&text).unwrap().rows().len(), 3);
        if let Ok(decisions) = Decisions::parse(&text[..text.len() - cut]) {
            prop_assert!(decisions.rows().iter().zip(rows).all(|(read, row)| (read.region, read.side) == row));
        }
    }

    #[test]
    fn readers_reject_noise_without_a_panic(noise in "([-0-9eé\",;:|=\t\r\n ]|head|from|Thread|BBLID){0,60}") {
        let noise = format!("{noise}\nstray");
        let (decisions, stats) = (written(&ROWS) + &noise, format!("Thread 0\n{noise}"));
        let reuse = format!("BBLSwitchCount - Thread 0\n{noise}");
        prop_assert!(Decisions::parse(&decisions).is_err() && Stats::parse(&stats).is_err() && Reuse::parse(&reuse).is_err());
    }
}
