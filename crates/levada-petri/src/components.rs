//! Strongly connected components of a space, by Tarjan's method without recursion.

use crate::space::{Firing, Space};

const UNSEEN: u32 = 0;
const CLOSED: u32 = u32::MAX;

/// Gives `each` the components that `roots` lead to, every one after those that it leads to.
/// Neither a root nor a firing that is followed may lead to the frontier.
pub fn each_component(
    space: &Space,
    roots: impl Iterator<Item = usize>,
    follows: impl Fn(&Firing) -> bool,
    mut each: impl FnMut(&mut [u32]),
) {
    // A marking's height on the stack of those that are still open.
    let mut heights = vec![UNSEEN; space.len()];
    let (mut open, mut path) = (Vec::new(), Vec::new());
    for root in roots {
        let mut entering = (heights[root] == UNSEEN).then_some(root);
        loop {
            if let Some(at) = entering.take() {
                open.push(at as u32);
                heights[at] = open.len() as u32;
                path.push((heights[at], heights[at], space.firings(at).iter()));
            }
            let Some((height, lowest, rest)) = path.last_mut() else { break };
            for firing in rest.filter(|firing| follows(firing)) {
                match heights[firing.marking as usize] {
                    UNSEEN => {
                        entering = Some(firing.marking as usize);
                        break;
                    }
                    other => *lowest = other.min(*lowest),
                }
            }
            if entering.is_some() {
                continue;
            }
            let (height, lowest) = (*height as usize, *lowest);
            path.pop();
            if lowest as usize == height {
                let members = &mut open[height - 1..];
                members.iter().for_each(|&member| heights[member as usize] = CLOSED);
                each(members);
                open.truncate(height - 1);
            } else if let Some((_, above, _)) = path.last_mut() {
                *above = lowest.min(*above);
            }
        }
    }
}
