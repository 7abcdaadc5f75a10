//! Places a graph in layers, from top to bottom: Sugiyama's method. Nodes take the even layers.
//! An edge has a waypoint in each layer that it crosses, and the last of them holds its label.

const GAP_ACROSS: f64 = 24.0;
const GAP_DOWN: f64 = 16.0;
const SWEEPS: usize = 24;

#[derive(Clone, Copy, Default)]
pub struct Size {
    pub width: f64,
    pub height: f64,
}

/// Goes from an earlier node to a later one.
pub struct Link {
    pub from: usize,
    pub to: usize,
    pub label: Size,
}

#[derive(Clone, Default)]
pub struct Spot {
    /// Of the centre.
    pub x: f64,
    pub y: f64,
    pub size: Size,
    pub layer_height: f64,
    layer: usize,
    /// Its neighbours in the layers above and below.
    neighbours: [Vec<usize>; 2],
}

pub struct Layout {
    /// The nodes, then the waypoints.
    pub spots: Vec<Spot>,
    /// For each link, its spots from end to end.
    pub routes: Vec<Vec<usize>>,
    pub size: Size,
}

type Layers = Vec<Vec<usize>>;

pub fn layout(nodes: &[Size], links: &[Link]) -> Layout {
    let spot = |(&size, layer)| Spot { size, layer, ..Spot::default() };
    let mut spots: Vec<_> = nodes.iter().zip(assign_layers(nodes.len(), links)).map(spot).collect();
    let routes = links.iter().map(|link| route(&mut spots, link)).collect();
    let mut layers = vec![Vec::new(); spots.iter().map(|spot| spot.layer + 1).max().unwrap_or(0)];
    (0..spots.len()).for_each(|at| layers[spots[at].layer].push(at));
    let layers = untangle(&mut spots, layers);
    spread(&mut spots, &layers, nodes.len());
    straighten(&mut spots, &layers, nodes.len());
    let size = Size { width: align_left(&mut spots), height: stack(&mut spots, &layers) };
    Layout { spots, routes, size }
}

fn assign_layers(count: usize, links: &[Link]) -> Vec<usize> {
    let (mut sources, mut readers) = (vec![Vec::new(); count], vec![Vec::new(); count]);
    for link in links {
        sources[link.to].push(link.from);
        readers[link.from].push(link.to);
    }
    let mut layers = vec![0; count];
    for node in 0..count {
        layers[node] = sources[node].iter().map(|&source| layers[source] + 2).max().unwrap_or(0);
    }
    // A node sinks toward its readers where that makes the links shorter in all.
    for node in (0..count).rev().filter(|&node| readers[node].len() > sources[node].len()) {
        layers[node] = readers[node].iter().map(|&reader| layers[reader] - 2).min().unwrap_or(0);
    }
    layers
}

fn route(spots: &mut Vec<Spot>, link: &Link) -> Vec<usize> {
    let mut route = vec![link.from];
    let end = spots[link.to].layer;
    for layer in spots[link.from].layer + 1..end {
        route.push(spots.len());
        let size = if layer + 1 == end { link.label } else { Size::default() };
        spots.push(Spot { size, layer, ..Spot::default() });
    }
    route.push(link.to);
    for pair in route.windows(2) {
        spots[pair[1]].neighbours[0].push(pair[0]);
        spots[pair[0]].neighbours[1].push(pair[1]);
    }
    route
}

/// Orders each layer by the mean position of its neighbours, and keeps the best of the sweeps.
fn untangle(spots: &mut [Spot], mut layers: Layers) -> Layers {
    let number = |spots: &mut [Spot], layer: &[usize]| {
        layer.iter().enumerate().for_each(|(position, &at)| spots[at].x = position as f64);
    };
    layers.iter().for_each(|layer| number(spots, layer));
    let mut best = (usize::MAX, Vec::new());
    for sweep in 0..SWEEPS {
        let side = sweep % 2;
        for step in 0..layers.len() {
            let at = if side == 0 { step } else { layers.len() - 1 - step };
            let pull = |&at: &usize| match spots[at].neighbours[side].as_slice() {
                [] => spots[at].x,
                others => {
                    others.iter().map(|&other| spots[other].x).sum::<f64>() / others.len() as f64
                }
            };
            // Turning ties around now and then gets out of a poor order that is stable.
            if sweep % 4 >= 2 {
                layers[at].reverse();
            }
            layers[at].sort_by(|a, b| pull(a).total_cmp(&pull(b)));
            number(spots, &layers[at]);
        }
        let crossings = layers.iter().map(|layer| crossings_below(spots, layer)).sum();
        if crossings < best.0 {
            best = (crossings, layers.clone());
        }
    }
    best.1
}

fn crossings_below(spots: &[Spot], layer: &[usize]) -> usize {
    // The ends so far, in order.
    let (mut ends, mut crossings) = (Vec::<f64>::new(), 0);
    let place = |ends: &[f64], x: f64| ends.partition_point(|&end| end <= x);
    for &at in layer {
        let own = spots[at].neighbours[1].iter().map(|&below| spots[below].x);
        crossings += own.clone().map(|x| ends.len() - place(&ends, x)).sum::<usize>();
        for x in own {
            let position = place(&ends, x);
            ends.insert(position, x);
        }
    }
    crossings
}

/// Sets `x`, drawing each spot toward its neighbours.
fn spread(spots: &mut [Spot], layers: &Layers, nodes: usize) {
    for _ in 0..SWEEPS * 4 {
        for layer in layers.iter().chain(layers.iter().rev()) {
            let wish = |&at: &usize| {
                let (mut sum, mut weights) = (spots[at].x * 0.01, 0.01);
                for &other in spots[at].neighbours.iter().flatten() {
                    let weight = if at >= nodes && other >= nodes { 6.0 } else { 1.0 };
                    (sum, weights) = (sum + spots[other].x * weight, weights + weight);
                }
                (sum / weights, weights)
            };
            let wishes: Vec<_> = layer.iter().map(wish).collect();
            settle(spots, layer, &wishes);
        }
    }
}

/// Gives an edge's waypoints one `x`, up to where it crosses another that has been straightened.
fn straighten(spots: &mut [Spot], layers: &Layers, nodes: usize) {
    // A column is named by its first spot.
    let mut column: Vec<_> = (0..spots.len()).collect();
    for layer in layers {
        let mut reached = f64::MIN;
        for &at in layer.iter().filter(|&&at| at >= nodes) {
            let above = spots[at].neighbours[0][0];
            if above >= nodes && spots[above].x > reached {
                (column[at], reached) = (column[above], spots[above].x);
            }
        }
    }
    let gap = |pair: &[usize]| {
        let widths = spots[pair[0]].size.width + spots[pair[1]].size.width;
        (column[pair[0]], column[pair[1]], widths / 2.0 + GAP_ACROSS)
    };
    let gaps: Vec<_> = layers.iter().flat_map(|layer| layer.windows(2)).map(gap).collect();
    let mut x: Vec<_> = spots.iter().map(|spot| spot.x).collect();
    for _ in 0..SWEEPS {
        // Each column goes half way to the mean of the others that it is linked to.
        let mut pulls = vec![(0.0, 0.0); x.len()];
        for (spot, &own) in spots.iter().zip(&column) {
            for other in spot.neighbours.iter().flatten().map(|&other| column[other]) {
                if other != own {
                    pulls[own] = (pulls[own].0 + x[other] - x[own], pulls[own].1 + 2.0);
                }
            }
        }
        x.iter_mut().zip(pulls).for_each(|(x, (sum, count))| *x += sum / f64::max(count, 1.0));
        make_room(&mut x, &gaps);
    }
    spots.iter_mut().zip(column).for_each(|(spot, column)| spot.x = x[column]);
}

/// Pushing only rightward leaves the gaps, as does pushing only leftward, and so their mean.
fn make_room(x: &mut [f64], gaps: &[(usize, usize, f64)]) {
    let (mut rightward, mut leftward) = (x.to_vec(), x.to_vec());
    let mut moved = true;
    while std::mem::take(&mut moved) {
        for &(left, right, gap) in gaps {
            if rightward[right] - rightward[left] < gap - 0.01 {
                (rightward[right], moved) = (rightward[left] + gap, true);
            }
        }
        for &(left, right, gap) in gaps.iter().rev() {
            if leftward[right] - leftward[left] < gap - 0.01 {
                (leftward[left], moved) = (leftward[right] - gap, true);
            }
        }
    }
    x.iter_mut().zip(rightward.iter().zip(leftward)).for_each(|(x, (a, b))| *x = a.midpoint(b));
}

/// Returns the width.
fn align_left(spots: &mut [Spot]) -> f64 {
    let left = spots.iter().map(|spot| spot.x - spot.size.width / 2.0).fold(f64::MAX, f64::min);
    spots.iter_mut().for_each(|spot| spot.x -= left);
    spots.iter().map(|spot| spot.x + spot.size.width / 2.0).fold(0.0, f64::max)
}

/// The positions nearest to the weighted wishes that keep the order and leave the gaps: spots that
/// would overlap are pooled, and move as one.
fn settle(spots: &mut [Spot], layer: &[usize], wishes: &[(f64, f64)]) {
    struct Pool {
        shift: f64,
        weight: f64,
        spots: usize,
    }
    let (mut pools, mut edge) = (Vec::<Pool>::new(), 0.0);
    for (&at, &(wish, weight)) in layer.iter().zip(wishes) {
        spots[at].x = edge + spots[at].size.width / 2.0;
        edge += spots[at].size.width + GAP_ACROSS;
        let mut pool = Pool { shift: wish - spots[at].x, weight, spots: 1 };
        while let Some(left) = pools.pop_if(|left| left.shift > pool.shift) {
            let weight = left.weight + pool.weight;
            let shift = (left.shift * left.weight + pool.shift * pool.weight) / weight;
            pool = Pool { shift, weight, spots: left.spots + pool.spots };
        }
        pools.push(pool);
    }
    let shifts = pools.iter().flat_map(|pool| std::iter::repeat_n(pool.shift, pool.spots));
    layer.iter().zip(shifts).for_each(|(&at, shift)| spots[at].x += shift);
}

/// Sets `y`, and returns the height.
fn stack(spots: &mut [Spot], layers: &Layers) -> f64 {
    let mut top = 0.0;
    for layer in layers {
        let height = layer.iter().map(|&at| spots[at].size.height).fold(0.0, f64::max);
        // An edge that goes far across needs more room to turn.
        let reach = |&at: &usize| spots[at].neighbours[0].iter().map(move |&above| (at, above));
        let across = layer.iter().flat_map(reach).map(|(a, b)| (spots[a].x - spots[b].x).abs());
        top += across.map(|across| GAP_DOWN + (across / 10.0).min(30.0)).fold(0.0, f64::max);
        layer
            .iter()
            .for_each(|&at| (spots[at].y, spots[at].layer_height) = (top + height / 2.0, height));
        top += height;
    }
    top
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nothing_overlaps_and_links_go_down() {
        let size = |at: usize| Size { width: 30.0 + (at * 37 % 90) as f64, height: 20.0 };
        let nodes: Vec<_> = (0..20).map(size).collect();
        let link =
            |at: usize| Link { from: at * 7 % (at / 2 + 1), to: at / 2 + 1, label: size(at) };
        let Layout { spots, routes, .. } = layout(&nodes, &(0..38).map(link).collect::<Vec<_>>());
        for (at, a) in spots.iter().enumerate() {
            for b in spots[..at].iter().filter(|b| b.layer == a.layer) {
                assert!((a.x - b.x).abs() > (a.size.width + b.size.width) / 2.0);
            }
        }
        assert!(routes.iter().all(|route| route.is_sorted_by(|&a, &b| spots[a].y < spots[b].y)));
    }
}
