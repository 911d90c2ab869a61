use crate::support::Sandbox;

#[test]
fn bash_accepts_the_completion_script() {
    let listed = Sandbox::new().sh("source <(pimtool completions bash); complete -p pimtool");
    assert!(listed.contains("_pimtool"), "{listed}");
}
