//! The regions of each simulator's markers, and of builds that mark only some code.

use super::{list, number, text};
use crate::support::Sandbox;

#[test]
fn every_kinds_regions_are_shown_without_their_markers() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "f.c",
        "long p, q; void f(void) { p = q * 3; } int main(void) { f(); }",
    );
    for (marker, flags) in [
        ("sniper", ""),
        ("pimprof", "--pim-offload=f"),
        ("zsim", "--pim-offload=f"),
        ("gem5", "--pim-offload=f"),
        ("gem5-kvm", "--pim-offload=f"),
    ] {
        sandbox.sh(&format!(
            "pimcc -O2 -fno-inline f.c -o f --pim-marker={marker} {flags}"
        ));
        let shown = sandbox.rows("asm f f");
        let region = shown.iter().find(|row| row["block_id"] == 0).expect(marker);
        let code = list(region, "instructions")
            .iter()
            .map(|it| it.as_str().unwrap());
        let own: Vec<_> = code
            .filter(|it| !it.starts_with("push") && !it.starts_with("pop"))
            .collect();
        assert_eq!(
            own,
            [
                "mov q(%rip),%rax",
                "lea (%rax,%rax,2),%rax",
                "mov %rax,p(%rip)",
                "ret"
            ],
            "{marker}"
        );
        assert!(number(region, "markers") >= 4, "{marker}");
        let work_id = &sandbox.rows("blocks f f")[0]["work_id"];
        assert_eq!(work_id.is_u64(), marker.starts_with("gem5"), "{marker}");
    }
}

#[test]
fn code_around_a_chosen_loop_is_in_no_region() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "f.c",
        "volatile int v;
        __attribute__((noinline)) void f(int n) { v = 111; while (n--) v = 222; v = 333; }
        int main(int argc, char **argv) { f(99999 * argc); }",
    );
    sandbox.sh("pimcc -O1 f.c -o f");
    let blocks = sandbox.rows("blocks f f");
    let header = blocks
        .iter()
        .find(|row| row["loop"] == row["block_id"])
        .unwrap();
    let row = format!(
        "loop 0x{} {}",
        text(header, "function_id"),
        header["block_id"]
    );
    sandbox.write(
        "loops",
        format!("Format version 1\nRegion Hash(hi) Hash(lo)\n{row}\n"),
    );
    sandbox.sh("pimcc -O1 --pim-regions=loops f.c -o f");
    let shown = sandbox.rows("asm f f");
    let holder = |constant: &str| {
        let holds = |row: &&serde_json::Value| row["instructions"].to_string().contains(constant);
        shown.iter().find(holds).unwrap()["block_id"].clone()
    };
    assert!(
        holder("$0x6f,").is_null() && holder("$0x14d,").is_null(),
        "{shown:?}"
    );
    assert_eq!(holder("$0xde,"), header["block_id"]);
}
