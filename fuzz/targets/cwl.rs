#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    levada_fuzz::cwl::check(bytes);
});
