use crate::net;
use levada_petri::{Query, pnml};

fn within_net(elements: &str) -> String {
    format!(
        "<pnml><net id='n'><page id='g'>\n<place id='p'/><transition id='t'/>\n{elements}</page></net></pnml>"
    )
}

#[test]
fn a_bad_formula_is_pointed_at() {
    let net = net(&[1, 0], &[(1.0, &[(0, 1)], &[(1, 1)])]);
    let deep = "!".repeat(5000) + "p0";
    for (text, column, words) in [
        ("P(F p11)", 5, "did you mean `p1`"),
        ("P(F p0 & p1)", 8, "in brackets"),
        ("<p0> true", 2, "no transition `p0`"),
        ("p0 &", 5, "the query ends"),
        ("P(F p0) > 60", 11, "from 0 to 1"),
        ("p0 >= 1.5", 7, "whole number"),
        ("\"p0 | p1", 1, "never closed"),
        ("p0 & T(p1)", 6, "whole query"),
        (&deep, 102, "nested"),
    ] {
        let mistake = Query::parse(text, &net).unwrap_err();
        assert_eq!(mistake.position, Some((1, column)), "{mistake}");
        assert!(mistake.message.contains(words), "{mistake}");
    }
}

#[test]
fn a_bad_net_is_pointed_at() {
    let immediate = |id: &str, priority: u32| {
        format!(
            "<transition id='{id}'><timed>false</timed><priority>{priority}</priority></transition>"
        )
    };
    for (elements, words) in [
        ("<arc id='a' source='p' target='tt'/>", "no place or transition `tt`"),
        ("<arc id='a' source='p' target='p'/>", "two places"),
        ("<arc id='a' source='p' target='t'><type value='inhibitor'/></arc>", "`inhibitor` arcs"),
        ("<place id='t'/>", "used twice"),
        ("<place id='q'><initialMarking><text>-1</text></initialMarking></place>", "whole number"),
        ("<referencePlace id='r' ref='r'/><arc id='a' source='r' target='t'/>", "circle"),
        ("<place id='q'>", "not valid XML"),
        (&"<page>".repeat(100_000), "nested"),
        (&"<page><!--></page>-->".repeat(100_000), "nested"),
        (&format!("{}{}", immediate("u", 1), immediate("v", 2)), "priorities"),
    ] {
        let mistake = pnml::read(within_net(elements).as_bytes()).unwrap_err();
        assert_eq!(mistake.position.map(|(line, _)| line), Some(3), "{mistake}");
        assert!(mistake.message.contains(words), "{mistake}");
    }
}

#[test]
fn nets_are_read_as_other_tools_save_them() {
    let text = within_net(
        "<page id='h'><referencePlace id='r' ref='p'/>\r\n<place id='q'><name><text>fé</text></name>
        <initialMarking><value>Default,3</value></initialMarking></place></page>
        <arc id='a' source='r' target='t'><inscription><text> 2 </text></inscription></arc>
        <arc id='b' source='p' target='t'/>",
    );
    let wide = format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    let latin = Vec::from_iter(text.chars().map(|c| c as u8));
    assert!(format!("{:?}", pnml::read(&latin).err()).contains("not UTF-8"));
    for bytes in [format!("\u{feff}{text}").into_bytes(), wide] {
        let net = pnml::read(&bytes).unwrap();
        assert_eq!((net.place_named("fé"), net.initial_marking()), (Ok(1), vec![0, 3]));
        assert_eq!(net.transitions()[0].inputs, [(0, 3)]);
    }
}

#[test]
fn damaged_text_never_panics() {
    let net = net(&[1, 0], &[(1.0, &[(0, 1)], &[(1, 2)])]);
    let mut random = fastrand::Rng::with_seed(1);
    let mut damaged = |text: &str| {
        let mut bytes = text.as_bytes().to_vec();
        let (at, from) = (random.usize(..bytes.len()), random.usize(..bytes.len()));
        bytes[at] = if random.bool() { bytes[from] } else { random.u8(..) };
        String::from_utf8_lossy(&bytes[..if random.bool() { bytes.len() } else { from }])
            .into_owned()
    };
    let mut refusals = 0;
    for _ in 0..2000 {
        refusals += usize::from(pnml::read(damaged(&pnml::write(&net)).as_bytes()).is_err());
        refusals += usize::from(
            Query::parse(&damaged("P(F<=1e3 [p0 : {t0}] \"p1\" = 2) > .5"), &net).is_err(),
        );
        refusals += usize::from(net.clone().set_rates(&damaged("{\"t0\":\n 2.5}")).is_err());
    }
    assert!(refusals > 4000);
}
