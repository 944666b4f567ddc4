//! Writes random kernels. None has a race, and their floats are small whole numbers.

use bevy::prelude::*;

pub const BINDINGS: &str = "
    struct Inner { word: u32, triple: vec3u, list: array<u32, 3> }
    struct Item { id: u32, inner: array<Inner, 2>, matrix: mat3x3f, pair: vec2i }
    struct Params { word: u32, rows: array<vec4u, 2>, matrix: mat4x4f }
    struct Totals { sum: atomic<u32>, bins: array<atomic<u32>, 4> }

    @group(0) @binding(0) var<uniform> params: Params;
    @group(0) @binding(1) var<storage, read> items: array<Item>;
    @group(0) @binding(2) var<storage, read> words: array<u32>;
    @group(0) @binding(3) var<storage, read_write> out: array<Item>;
    @group(0) @binding(4) var<storage, read_write> counters: array<atomic<u32>>;
    @group(0) @binding(5) var<storage, read_write> totals: Totals;
";

/// Has every binding used, and declares what the generated code calls.
const PRELUDE: &str = "
    var<private> carried: u32;
    struct Ids { @builtin(workgroup_id) group: vec3u, @builtin(num_workgroups) groups: vec3u }

    fn stir(value: ptr<function, u32>, by: u32) {
        carried += by;
        *value = (*value ^ carried) * 747796405u + 1u;
    }

    fn digest(item: Item) -> u32 {
        return item.id + item.inner[1].triple.z + item.inner[0].list[2] + u32(item.matrix[2].y) + u32(item.pair.y);
    }

    fn lengths() -> u32 {
        atomicAdd(&totals.sum, 1u);
        return params.word + arrayLength(&items) + 3u * arrayLength(&words) + 5u * arrayLength(&out) + 7u * arrayLength(&counters);
    }
";

/// One place in memory: the text between its indices, and the bound of each.
type Path = &'static [(&'static str, &'static str)];

/// Each with what turns its value into a `u32`, and its zero.
const LOADS: &[(Path, &str, &str, &str)] = &[
    (&[("words", "arrayLength(&words)")], "", "", "0u"),
    (&[("items", "arrayLength(&items)")], "", "digest", "Item()"),
    (&[("items", "arrayLength(&items)")], ".id", "", "0u"),
    (
        &[
            ("items", "arrayLength(&items)"),
            (".inner", "2u"),
            (".list", "3u"),
        ],
        "",
        "",
        "0u",
    ),
    (
        &[
            ("items", "arrayLength(&items)"),
            (".inner", "2u"),
            (".triple", "3u"),
        ],
        "",
        "",
        "0u",
    ),
    (
        &[
            ("items", "arrayLength(&items)"),
            (".matrix", "3u"),
            ("", "3u"),
        ],
        "",
        "u32",
        "0.0",
    ),
    (
        &[("items", "arrayLength(&items)")],
        ".matrix",
        "across",
        "mat3x3f()",
    ),
    (
        &[("items", "arrayLength(&items)"), (".pair", "2u")],
        "",
        "u32",
        "0i",
    ),
    (&[("params.rows", "2u"), ("", "4u")], "", "", "0u"),
    (&[("params.matrix", "4u")], ".w", "u32", "0.0"),
];

/// Within the invocation's own item, each with what makes its value from the `u32` `V`.
const STORES: &[(Path, &str, &str)] = &[
    (&[], ".id", "V"),
    (
        &[(".inner", "2u")],
        "",
        "Inner(V, vec3(V, 1u, 2u), array(3u, V, 4u))",
    ),
    (&[(".inner", "2u"), (".list", "3u")], "", "V"),
    (&[(".inner", "2u"), (".triple", "3u")], "", "V"),
    (&[(".matrix", "3u")], "", "vec3(f32(V % 9u))"),
    (&[(".pair", "2u")], "", "i32(V)"),
];

#[derive(Clone, Copy, PartialEq)]
pub enum Cooperation {
    None,
    Workgroup,
    Subgroup,
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub workgroup: UVec3,
    pub cooperation: Cooperation,
    /// Whether indices go out of range, and item counts are other than whole workgroups.
    pub is_wild: bool,
}

/// `guard` is the item count to stop at. With it, a wild kernel also checks each index by hand. A
/// kernel that is not wild is the same text either way.
pub fn write(seed: u64, shape: Shape, guard: Option<UVec3>) -> String {
    let guard = guard.filter(|_| shape.is_wild);
    let mut writer = Writer {
        rng: fastrand::Rng::with_seed(seed),
        shape,
        is_guarded: guard.is_some(),
        functions: String::new(),
        names: 0,
    };
    let mut body = String::new();
    for _ in 0..writer.rng.usize(3..8) {
        body += &writer.statement(2);
        body += &writer.cooperate();
    }
    let stop = guard.filter(|_| shape.cooperation == Cooperation::None);
    let stop = stop
        .map(|UVec3 { x, y, z }| format!("if any(global >= vec3({x}u, {y}u, {z}u)) {{ return; }}"));
    let last = writer.store();
    let (UVec3 { x, y, z }, size) = (shape.workgroup, shape.workgroup.element_product());
    format!(
        "{BINDINGS}{PRELUDE}
        var<workgroup> tile: array<u32, {size}>;
        var<workgroup> tally: atomic<u32>;
        var<private> me: u32;
        fn across(matrix: mat3x3f) -> u32 {{ return u32(dot(matrix * vec3(1.0, 2.0, 3.0), vec3(1.0))); }}
        {functions}
        @compute @workgroup_size({x}, {y}, {z})
        fn main(@builtin(global_invocation_id) global: vec3u, ids: Ids, @builtin(local_invocation_id) local: vec3u, @builtin(local_invocation_index) lane: u32) {{
            {stop}
            let grid = ids.groups * vec3({x}u, {y}u, {z}u);
            me = (global.z * grid.y + global.y) * grid.x + global.x;
            var x = lengths() + dot(local, vec3(11u, 13u, 17u)) + dot(ids.group, vec3(19u, 23u, 29u)) + 31u * lane + 37u * grid.z;
            {body}
            {last}
        }}",
        functions = writer.functions,
        stop = stop.unwrap_or_default(),
    )
}

struct Writer {
    rng: fastrand::Rng,
    shape: Shape,
    is_guarded: bool,
    functions: String,
    names: u32,
}

impl Writer {
    /// Every statement can read and change the variable `x`.
    fn statement(&mut self, depth: u32) -> String {
        match self.rng.u8(..if depth == 0 { 5 } else { 9 }) {
            0 | 1 => format!("x += {};\n", self.load()),
            2 => self.store(),
            3 => self.atomic(),
            4 => format!("stir(&x, {});\n", self.load()),
            5 => format!(
                "if x % 3u == 0u {{ {} }} else {{ {} }}\n",
                self.block(depth),
                self.block(depth)
            ),
            6 => {
                let (turn, body, between) = (self.name(), self.block(depth), self.store());
                format!(
                    "var {turn} = 0u; loop {{ if {turn} > me % 3u {{ break; }} {body} continuing {{ {between} {turn}++; }} }}\n"
                )
            }
            7 => format!(
                "switch x % 4u {{ case 0u, 2u: {{ {} }} default: {{ {} }} }}\n",
                self.block(depth),
                self.block(depth)
            ),
            _ => {
                let body = self.block(depth);
                let call = self.function(&format!(
                    "if x % 5u == 0u {{ return 5u; }} {body} return x;"
                ));
                format!("x ^= {call};\n")
            }
        }
    }

    fn block(&mut self, depth: u32) -> String {
        (0..self.rng.usize(1..3))
            .map(|_| self.statement(depth - 1))
            .collect()
    }

    fn cooperate(&mut self) -> String {
        let size = self.shape.workgroup.element_product();
        match (self.shape.cooperation, self.rng.u8(..3)) {
            (Cooperation::None, _) => String::new(),
            (Cooperation::Subgroup, 0) => "x += subgroupAdd(x) ^ subgroupMax(lane);\n".into(),
            (_, 1) => format!("tile[lane] = x; workgroupBarrier(); x += tile[(lane + 1u) % {size}u]; workgroupBarrier();\n"),
            (_, 2) => "atomicAdd(&tally, x); workgroupBarrier(); x += atomicLoad(&tally); storageBarrier(); workgroupBarrier();\n".into(),
            _ => "tile[lane] = x; x += workgroupUniformLoad(&tile[0]);\n".into(),
        }
    }

    fn load(&mut self) -> String {
        let (path, tail, convert, zero) = LOADS[self.rng.usize(..LOADS.len())];
        let (place, in_range) = self.place(path);
        // Both texts take a name, so that they stay in step.
        let call = self.function(&match self.is_guarded {
            true => format!(
                "if {in_range} {{ return {convert}({place}{tail}); }} return {convert}({zero});"
            ),
            false => "return x;".into(),
        });
        if self.is_guarded {
            call
        } else {
            format!("{convert}({place}{tail})")
        }
    }

    fn store(&mut self) -> String {
        let (path, tail, value) = STORES[self.rng.usize(..STORES.len())];
        let ((place, in_range), value) = (self.place(path), value.replace('V', "x"));
        let item = if self.shape.is_wild && self.rng.u8(..5) == 0 {
            "me + arrayLength(&out)"
        } else {
            "me"
        };
        let (exists, in_range) = match self.is_guarded {
            true => (format!("{item} < arrayLength(&out)"), in_range),
            false => ("true".to_owned(), "true".to_owned()),
        };
        let statements = match self.rng.bool() {
            true => format!(
                "if {in_range} {{ out[{item}]{place}{tail} = {value}; }} x += digest(out[{item}]);"
            ),
            false => format!(
                "let own = &out[{item}]; if x % 7u > 0u && {in_range} {{ (*own){place}{tail} = {value}; }} x += (*own).id;"
            ),
        };
        format!("if {exists} {{ {statements} }}\n")
    }

    /// Additions come to the same in any order.
    fn atomic(&mut self) -> String {
        let paths: [Path; 2] = [
            &[("counters", "arrayLength(&counters)")],
            &[("totals.bins", "4u")],
        ];
        let path = paths[self.rng.usize(..2)];
        let ((place, in_range), name) = (self.place(path), self.name());
        let statement = [
            format!("atomicAdd(&{place}, x);"),
            format!("let {name} = atomicSub(&{place}, x); x += {name} - {name};"),
        ];
        let statement = &statement[self.rng.usize(..2)];
        format!(
            "if {} {{ {statement} }}\n",
            if self.is_guarded { &in_range } else { "true" }
        )
    }

    /// The place with random indices, and whether all are in range.
    fn place(&mut self, path: Path) -> (String, String) {
        let (mut place, mut in_range) = (String::new(), "true".to_owned());
        for &(before, bound) in path {
            let (word, is_runtime_sized) =
                (format!("(x >> {}u)", self.rng.u8(..9)), bound.len() > 2);
            let index = match self.rng.u8(..if self.shape.is_wild { 7 } else { 3 }) {
                0 => format!("{word} % {bound}"),
                1 => format!("i32((me + 1u) % {bound})"),
                2 => "0".to_owned(),
                3 => word,
                4 => format!("i32({word} % 7u) - 3"),
                5 if is_runtime_sized => {
                    format!("{}", [1, 5, 100, i32::MAX / 1024][self.rng.usize(..4)])
                }
                _ => format!("{word} % ({bound} + 2u)"),
            };
            place += &format!("{before}[{index}]");
            in_range += &format!(" && u32({index}) < {bound}");
        }
        (place, in_range)
    }

    /// Declares a function of `x`, and returns a call of it.
    fn function(&mut self, body: &str) -> String {
        let name = self.name();
        self.functions += &format!("fn {name}(given: u32) -> u32 {{ var x = given; {body} }}\n");
        format!("{name}(x)")
    }

    fn name(&mut self) -> String {
        self.names += 1;
        format!("name{}x", self.names)
    }
}
