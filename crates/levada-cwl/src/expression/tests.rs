use super::*;
use serde_json::json;

fn evaluate(library: Option<&str>, text: &str) -> Result<Value> {
    let dialect = Dialect { library: library.map(Into::into), escapes_all: false, seconds: 0.2 };
    let inputs = json!({"a": {"b c": [1, 2.5], "é": null}, "s": "text"});
    Context { dialect: &dialect, inputs: &inputs, runtime: &Value::Null }.evaluate(text, &json!(7))
}

#[test]
fn references_agree_with_javascript() -> Result<()> {
    for code in ["inputs.a['b c'][1]", "inputs.a[\"b c\"].length", "inputs.a.é", "self", "null"] {
        assert_eq!(
            evaluate(None, &format!("$({code})"))?,
            evaluate(Some(""), &format!("$(({code}))"))?
        );
    }
    Ok(())
}

#[test]
fn text_is_interpolated_and_unescaped() -> Result<()> {
    let text = evaluate(None, r"\$(x) \\$(inputs.s) \n $ $(inputs.a)")?;
    assert_eq!(text, r#"$(x) \text \n $ {"b c": [1, 2.5], "é": null}"#);
    Ok(())
}

#[test]
fn brackets_in_strings_comments_and_patterns_close_nothing() -> Result<()> {
    let code = "${ // it's }\n return '}' + \"a'}\".replace(/'}/, '') /* } */; }!";
    assert_eq!(evaluate(Some(""), code)?, "}a!");
    Ok(())
}

#[test]
fn expressions_leave_nothing_behind() -> Result<()> {
    assert_eq!(evaluate(Some("var n = 0;"), "$(++n) $(++n)")?, "1 1");
    Ok(())
}

#[test]
fn runaway_scripts_are_stopped() {
    for (code, cause) in [
        ("${ while (true) { try { for (;;); } catch (e) {} } }", "longer than"),
        ("$(/(a+)+b/.test('a'.repeat(60)))", "longer than"),
        ("$(new ArrayBuffer(1 << 30).byteLength)", "out of memory"),
        ("${ function f() { return f() + 1; } return f(); }", "stack"),
    ] {
        let message = evaluate(Some(""), code).map_or_else(|it| format!("{it:#}"), |_| "".into());
        assert!(message.contains(cause), "{code}: {message}");
    }
}
