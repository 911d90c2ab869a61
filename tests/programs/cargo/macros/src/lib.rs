use proc_macro::TokenStream;

#[proc_macro]
pub fn steps(number: TokenStream) -> TokenStream {
    let steps = engine::steps(number.to_string().parse().unwrap());
    steps.to_string().parse().unwrap()
}
