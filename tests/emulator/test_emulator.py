"""The emulator finds each mistake that it claims to find, and accepts the same program with the mistake put right."""

import ctypes

import numpy as np
import pytest

STORE_OWN = "mad.lo.u32 %r0, %t, 4, %pool; st.shared.u32 [%r0], %t;"
LOAD_OTHER = "xor.b32 %r1, %t, {}; mad.lo.u32 %r1, %r1, 4, %pool; ld.shared.u32 %r2, [%r1];"
OWN_ROW = "mad.lo.u32 %r0, %t, 16, %pool;"
MBARRIER = """setp.eq.u32 %p0, %t, 0; add.u32 %r7, %pool, 4096;
    @%p0 mbarrier.init.shared.b64 [%r7], {}; bar.sync 0;"""
WAIT = "again: mbarrier.try_wait.parity.shared.b64 %p1, [%r7], 0; @!%p1 bra again;"
BULK_LOAD = """@%p0 mbarrier.arrive.expect_tx.shared.b64 _, [%r7], {};
    @%p0 cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%pool], [%a0], 256, [%r7];"""
FILL = OWN_ROW + "st.shared.v4.b32 [%r0], {0, 0, 0, 0};"
PRODUCT = """shr.u32 %r1, %pool, 4; cvt.u64.u32 %d0, %r1; or.b64 %d0, %d0, 0x1000080000;
    wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 {%r8, %r9, %r10, %r11}, %d0, %d0, 0, 1, 1, 0, 0;
    wgmma.commit_group.sync.aligned;"""
FENCE, READY = "wgmma.fence.sync.aligned;", FILL + "fence.proxy.async; bar.sync 0;"
DRAIN = "wgmma.wait_group.sync.aligned {};"
FROM_REGISTERS = PRODUCT.replace("%d0, %d0, 0, 1, 1, 0, 0", "{%r12, %r13, %r14, %r15}, %d0, 0, 1, 1, 0")
REPEAT = "add.u32 %r6, %r6, 1; setp.lt.u32 %p2, %r6, 3; @%p2 bra loop;"
PREPARED, FETCH = MBARRIER.format(1), BULK_LOAD.format(256) + WAIT

# Each has a message, and a program in which <wrong|right> marks the mistake.
MISTAKES = {
    "read after write": ("no barrier after another warp's", STORE_OWN + "<|bar.sync 0;>" + LOAD_OTHER.format(32)),
    "write after read": (
        "no barrier after another warp's",
        STORE_OWN + "bar.sync 0;" + LOAD_OTHER.format(32) + "<|bar.sync 0;> st.shared.u32 [%r0], 999;",
    ),
    "between lanes": ("no bar.warp.sync", STORE_OWN + "<|bar.warp.sync -1;>" + LOAD_OTHER.format(1)),
    "shared range": ("out of the range", "st.shared.u32 [%pool+<8192|8188>], 0;"),
    "shared alignment": ("misaligned shared", "ld.shared.v2.u32 {%r0, %r1}, [%pool+<4|8>];"),
    "global range": ("at offset 256 of an allocation of 256", "ld.global.u32 %r0, [%a0+<256|252>];"),
    "global alignment": ("misaligned global", "ld.global.u32 %r0, [%a0+<2|4>];"),
    "null": ("unmapped", "mov.u64 %d0, <0|%a0>; st.global.u32 [%d0], 0;"),
    "barrier count": ("deadlock", "bar.sync 1, <160|128>;"),
    "named barriers": ("deadlock", "setp.lt.u32 %p0, %t, 64; @%p0 bar.sync 1, 128; @!%p0 bar.arrive <2|1>, 128;"),
    "copy not awaited": (
        "asynchronous copy to it is unfinished",
        OWN_ROW + "cp.async.cg.shared.global [%r0], [%a0], 16; cp.async.commit_group;"
        "cp.async.wait_group <1|0>; ld.shared.u32 %r1, [%r0];",
    ),
    "copies on an mbarrier": (
        "deadlock",
        MBARRIER.format(128) + OWN_ROW + "cp.async.cg.shared.global [%r0], [%a0], 16;"
        "cp.async.mbarrier.arrive<|.noinc>.shared.b64 [%r7];" + WAIT + "ld.shared.u32 %r1, [%pool];",
    ),
    "bulk not awaited": (
        "unfinished",
        MBARRIER.format(1) + BULK_LOAD.format(256) + f"<|{WAIT}> ld.shared.u8 %r1, [%pool];",
    ),
    "byte count": ("deadlock", MBARRIER.format(1) + BULK_LOAD.format("<512|256>") + WAIT),
    "proxy fence": (
        "no fence.proxy.async",
        FILL + "<|fence.proxy.async;> bar.sync 0;" + FENCE + PRODUCT + DRAIN.format(0),
    ),
    "wgmma fence": ("wgmma.fence", READY + f"<|{FENCE}>" + PRODUCT + DRAIN.format(0)),
    "sums in flight": (
        "before wgmma.wait_group",
        READY + FENCE + PRODUCT + DRAIN.format("<1|0>") + "mov.b32 %r2, %r8;",
    ),
    "operand in flight": ("race", READY + FENCE + PRODUCT + DRAIN.format("<1|0>") + "bar.sync 0;" + FILL),
    "lane's write after read": (
        "no bar.warp.sync after another lane's read",
        STORE_OWN + "bar.sync 0;" + LOAD_OTHER.format(1) + "<|bar.warp.sync -1;> st.shared.u32 [%r0], 999;",
    ),
    "one lane arrives for a warp": (
        "no barrier after another warp's",
        MBARRIER.format(4) + STORE_OWN + "<|bar.warp.sync -1;> elect.sync _|%p3, -1;"
        "@%p3 mbarrier.arrive.shared.b64 _, [%r7];" + WAIT + LOAD_OTHER.format(32),
    ),
    "TMA after a read": (
        "no fence.proxy.async after an ordinary read",
        PREPARED + "ld.shared.u32 %r1, [%pool]; fence.proxy.async<.global|.shared::cta>; bar.sync 0;" + FETCH,
    ),
    "TMA after a write": (
        "no fence.proxy.async after an ordinary write",
        PREPARED + FILL + "bar.sync 0; <|fence.proxy.async;>" + FETCH,
    ),
    "TMA after a global write": (
        "global address.*no fence.proxy.async",
        PREPARED + "st.global.u32 [%a0], 1; fence.proxy.async<.shared::cta|.global>; bar.sync 0;" + FETCH,
    ),
    "TMA store after a write": (
        "no fence.proxy.async",
        FILL + "<|fence.proxy.async;> bar.sync 0; setp.eq.u32 %p0, %t, 0;"
        "@%p0 cp.async.bulk.global.shared::cta.bulk_group [%a0], [%pool], 256;"
        "cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;",
    ),
    "buffer reused under cp.async": (
        "written while an asynchronous copy",
        OWN_ROW + "cp.async.cg.shared.global [%r0], [%a0], 16; <|cp.async.wait_all;> bar.sync 0;" + FILL,
    ),
    "buffer reused under TMA": (
        "written while an asynchronous copy",
        PREPARED + BULK_LOAD.format(256) + f"<|{WAIT}> bar.sync 0;" + FILL,
    ),
    "TMA under wgmma": (
        "written while an asynchronous read",
        PREPARED + READY + FENCE + PRODUCT + DRAIN.format("<1|0>") + "bar.sync 0;" + FETCH,
    ),
    "mbarrier overwritten": (
        "no mbarrier.inval",
        PREPARED + "<|@%p0 mbarrier.inval.shared.b64 [%r7];> @%p0 st.shared.u32 [%r7+4], 5;",
    ),
    "sums written in flight": (
        "written before wgmma.wait_group",
        READY + FENCE + PRODUCT + DRAIN.format("<1|0>") + "mov.b32 %r8, 0;",
    ),
    "operand written in flight": (
        "written before wgmma.wait_group",
        READY + FENCE + FROM_REGISTERS + DRAIN.format("<1|0>") + "mov.b32 %r12, 0;",
    ),
    "operand in flight at a branch": (
        "branches back while wgmma reads registers",
        f"{READY} mov.b32 %r6, 0; loop: {DRAIN.format(0)} mov.b32 %r12, 0; {FENCE} {FROM_REGISTERS}"
        f"{DRAIN.format('<1|0>')} {REPEAT} {DRAIN.format(0)}",
    ),
    "divergent branch": ("marked uniform", "setp.eq.u32 %p0, %t, 0; @%p0 bra<.uni|> end; end: ret;"),
    "undeclared": ("not declared", "mov.u32 %r<16|15>, 0;"),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_mistake(device, name):
    message, program = MISTAKES[name]
    device.run_both(message, program, [np.zeros(64, np.int32)], threads=128, shared=8192)


def test_only_what_runs_is_counted(device):
    loop = f"mov.b32 %r6, 0; loop: {FENCE} {PRODUCT} {DRAIN.format(1)} {REPEAT} {DRAIN.format(0)}"
    skipped = "setp.lt.u32 %p0, %t, 5; @%p0 neg.s32 %r0, %t; bra end; abs.s32 %r0, %t; end: ret;"
    device.driver.emulator_reset_counts()
    device.run(READY + loop + skipped, threads=128, shared=8192, grid=(2,))
    counts = {}
    take = ctypes.CFUNCTYPE(None, ctypes.c_char_p, ctypes.c_uint64)
    device.driver.emulator_each_count(take(lambda name, count: counts.update({name.decode(): count / 2})))
    expected = {
        "blocks": 1,
        "neg.s32": 5,
        "abs.s32": None,
        "bar.sync": 128,
        "wgmma.mma_async.sync.aligned.m64n8k16.f32.f16.f16 shared": 3 * 128,
        "wgmma.wait_group.sync.aligned 1": 3 * 128,
        "wgmma.wait_group.sync.aligned 0": 128,
        "trips with a wgmma in flight": 2 * 128,
    }
    assert {name: counts.get(name) for name in expected} == expected


@pytest.mark.parametrize(
    ("program", "expected"),
    [
        ("prmt.b32 %r0, 0x33221180, 0x77665544, 0x8741;", 0xFF774411),
        ("lop3.b32 %r0, 0xf0, 0xcc, 0xaa, 0x96;", 0x96),
        ("bfe.s32 %r0, 0xa50, 8, 4;", 0xFFFFFFFA),
        ("bfi.b32 %r0, 0xff, 0x1000, 4, 4;", 0x10F0),
        ("shr.s32 %r0, -8, 40;", 0xFFFFFFFF),
        ("rem.s32 %r0, -7, 2;", 0xFFFFFFFF),
        ("mul.hi.u32 %r0, -1, 16;", 15),
        ("cvt.rzi.s32.f32 %r0, 0f7f800000;", 0x7FFFFFFF),
        ("cvt.rn.f16x2.f32 %r0, 1.0, 65520.0;", 0x3C007C00),
        ("cvt.rn.satfinite.e4m3x2.f32 %h0, 1000.0, -1.0; cvt.u32.u16 %r0, %h0;", 0x7EB8),
        ("add.rz.f32 %r0, 0f3f800000, 0fb0000000;", 0x3F7FFFFF),
        ("min.f32 %r0, 0f7fc00000, 1.0;", 0x3F800000),
        ("min.xorsign.abs.f32 %r0, -2.0, 3.0;", 0xC0000000),
        ("max.NaN.xorsign.abs.f32 %r0, -4.0, -2.0;", 0x40800000),
        ("max.xorsign.abs.f32 %r0, 0fffc00000, 2.0;", 0xC0000000),
        ("max.NaN.xorsign.abs.f32 %r0, 0f7fc00000, -2.0;", 0x7FFFFFFF),
        ("max.xorsign.abs.f16x2 %r0, 0xc4003c00, 0x4000c000;", 0xC400C000),
        ("and.b32 %r0, 0b10000001110000001000000111000000, 0B11000001U;", 0xC0),
        ("redux.sync.add.u32 %r0, %t, -1;", 496),
        ("setp.lt.u32 %p0, %t, 3; vote.sync.ballot.b32 %r0, %p0, -1;", 7),
        ("shfl.sync.idx.b32 %r0, %t, 5, 31, -1;", 5),
        ("mov.b32 %r0, 1; { .reg .b32 %r0; mov.b32 %r0, 2; }", 1),
        (
            ".param .b32 x; .param .b32 y; st.param.b32 [x], 8.0; call.uni (y), tw_cbrtf, (x); ld.param.b32 %r0, [y];",
            0x40000000,
        ),
    ],
)
def test_instruction(device, program, expected):
    out = device.array(np.zeros(1, np.uint32))
    device.run(program + "st.global.u32 [%a0], %r0;", out)
    assert out[0] == expected


def test_printing(device, capfd):
    text = ", ".join(map(str, b"%d %5.2f %lld%%\n\0"))
    program = """.local .align 8 .b8 values[24]; .param .b64 x; .param .b64 y; .param .b32 count;
        st.local.u32 [values], -3; st.local.f64 [values+8], 1.5; st.local.u64 [values+16], 0x100000000;
        cvta.global.u64 %d0, text; cvta.local.u64 %d1, values; st.param.b64 [x], %d0; st.param.b64 [y], %d1;
        call.uni (count), vprintf, (x, y);"""
    device.run(program, declarations=f".global .b8 text[] = {{{text}}};", threads=1)
    assert capfd.readouterr().out == "-3  1.50 4294967296%\n"


def test_tensor_map_that_takes_the_address_as_coordinates(device):
    source, out = (
        device.array(np.arange(256, dtype=np.uint32).reshape(16, 16)),
        device.array(np.ones((4, 8), np.uint32)),
    )
    geometry = 2, (6, 3, 1 << 30, 1 << 30), (64, 16, 1 << 34), (8, 4, 1, 1)
    program = f"""{MBARRIER.format(1)} sub.u64 %d0, %a1, %a2;
        bfe.u64 %d1, %d0, 4, 30; cvt.u32.u64 %r2, %d1; shr.u64 %d1, %d0, 34; cvt.u32.u64 %r3, %d1;
        mbarrier.arrive.expect_tx.shared.b64 _, [%r7], 128;
        cp.async.bulk.tensor.4d.shared::cluster.global.mbarrier::complete_tx::bytes
            [%pool], [%a0, {{0, -1, %r2, %r3}}], [%r7];
        {WAIT} cp.async.bulk.global.shared::cta.bulk_group [%a2], [%pool], 128;
        cp.async.bulk.commit_group; cp.async.bulk.wait_group 0;"""
    with pytest.raises(device.Error, match="unmapped"):
        device.run(program, device.tensor_map(16, *geometry), source, out, threads=1, shared=8192)
    device.run(program, device.tensor_map(out.ctypes.data, *geometry), source, out, threads=1, shared=8192)
    np.testing.assert_array_equal(out, np.pad(source[:3, :6], ((1, 0), (0, 2))))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"address": 4104}, "address"),
        ({"extents": (64, 0)}, "extent"),
        ({"strides": (264,)}, "stride"),
        ({"strides": (1 << 40,)}, "stride"),
        ({"box": (32, 257)}, "side of the box"),
        ({"box": (2, 8)}, "multiple of 16"),
        ({"swizzle": 2}, "swizzle"),
    ],
)
def test_tensor_map_refusals(device, change, message):
    good = {"address": 4096, "data_type": 2, "extents": (64, 64), "strides": (256,), "box": (32, 8), "swizzle": 3}
    device.tensor_map(**good)
    with pytest.raises(device.Error, match=message):
        device.tensor_map(**good | change)


def test_a_block_may_wait_for_a_later_one(device):
    flag = device.array(np.zeros(1, np.int32))
    program = """mov.u32 %r0, %ctaid.x; setp.eq.u32 %p0, %r0, 2; @%p0 st.global.u32 [%a0], 7;
        again: ld.acquire.gpu.global.u32 %r1, [%a0]; setp.eq.u32 %p1, %r1, 0; @%p1 bra again;"""
    with pytest.raises(device.Error, match="deadlock"):
        device.run(program, flag, grid=(2,))
    device.run(program, flag, grid=(3,))
    assert flag[0] == 7


CLUSTER = """mov.u32 %r5, %cluster_ctarank; xor.b32 %r6, %r5, 1; setp.eq.u32 %p2, %r5, 0;
    add.u32 %r7, %pool, 4096; mbarrier.init.shared.b64 [%r7], 1; mbarrier.init.shared.b64 [%r7+8], 1;
    mapa.shared::cluster.u32 %r4, %r7, %r6; fence.mbarrier_init.release.cluster; {meet}
    ld.shared.u32 %r1, [%pool]; fence.proxy.async; mbarrier.arrive.expect_tx.shared.b64 _, [%r7], 256;
    @!%p2 st.async.shared::cluster.mbarrier::complete_tx::bytes.v4.b32 [%r4+16], {{1, 2, 3, 4}}, [%r4+8];
    @!%p2 bra receive; mbarrier.arrive.expect_tx.shared.b64 _, [%r7+8], 16;
    ready: mbarrier.try_wait.parity.shared.b64 %p1, [%r7+8], 0; @!%p1 bra ready;
    cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes.multicast::cluster [%pool], [%a0], 256, [%r7], 3;
    receive: {late} {wait} ld.shared.u32 %r1, [%pool+252]; red.global.add.u32 [%a1], %r1;"""


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        ({"meet": ""}, "mbarrier|race"),
        ({"late": "@!%p2 ld.shared.u32 %r1, [%pool];"}, "race"),
        ({"late": "@!%p2 ret;"}, "has exited"),
        ({"grid": (3,)}, "divide the grid"),
    ],
)
def test_multicast_in_a_cluster(device, mistake, message):
    source, total = device.array(np.arange(64, dtype=np.int32)), device.array(np.zeros(1, np.int32))

    def run(grid=(4,), meet="barrier.cluster.arrive; barrier.cluster.wait;", late=""):
        program = CLUSTER.format(meet=meet, late=late, wait=WAIT)
        device.run(program, source, total, directives=".reqnctapercluster 2, 1, 1", grid=grid, threads=1, shared=8192)

    run()
    assert total[0] == 4 * 63
    with pytest.raises(device.Error, match=message):
        run(**mistake)
