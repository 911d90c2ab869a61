// A library that uses `proc_macro` is still the user's code.
extern crate proc_macro;

#[no_mangle]
pub extern "C" fn exported(number: i32) -> i32 {
    number + i32::from(proc_macro::is_available())
}
