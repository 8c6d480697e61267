"""Convolutions by `timg2col`, against a direct sum over the filter."""

import numpy as np
import pytest
from kernel_text import cube_tile, function, outcome, store

import ptolab

HEIGHT, WIDTH, PLANES, BLOCK, FILTERS = 4, 8, 2, 16, 16
IMAGE = "!pto.conv_tile_buf<mat, 1x2x4x8x16xf16, buffer_size=1024 : i64, layout=#pto.conv_layout<nc1hwc0>>"
WEIGHTS = "!pto.conv_tile_buf<mat, 2x2x2x16x16xf16, buffer_size=2048 : i64, layout=#pto.conv_layout<fractal_z>>"
RIGHT, ACC = cube_tile("right", 64, 16, "f16"), cube_tile("acc", 16, 16, "f32")
MANUAL = "{fmatrixMode = #pto.fmatrix_mode<b_manual>}"
SET_UP = "".join(
    f"pto.set_{name} %image {MANUAL} : {IMAGE}\n" for name in ("fmatrix", "img2col_rpt", "img2col_padding")
)


def load(name, pointer, type, shape, layout):
    strides = [int(np.prod(shape[axis + 1 :])) for axis in range(5)]
    text = "".join(f"%{name}{n} = arith.constant {n} : index\n" for n in {*shape, *strides})
    sizes, steps = (", ".join(f"%{name}{n}" for n in numbers) for numbers in (shape, strides))
    view = f"tensor_view<{'x'.join(map(str, shape))}xf16, #pto.conv_layout<{layout}>>"
    return f"""{text}%{name}_all = pto.make_tensor_view {pointer}, shape = [{sizes}], strides = [{steps}] : !pto.{view}
%{name}_part = pto.partition_view %{name}_all, offsets = [%c0, %c0, %c0, %c0, %c0], sizes = [{sizes}]
    : !pto.{view} -> !pto.partition_{view}
pto.tload ins(%{name}_part : !pto.partition_{view}) outs(%{name} : {type})
"""


def convolution(arch="a3", mode=MANUAL, set_up=SET_UP, pads=(1, 0, 1, 0), stride=1, dilation=1, pad_value=0, more=""):
    """16 output pixels from %first on, under a filter of 2x2."""
    left = cube_tile("left", 16, 64, "f16", "blayout=col_major, " if arch == "a5" else "")
    config = (
        f"fmap_h={HEIGHT}, fmap_w={WIDTH}, pad_list={'x'.join(map(str, pads))}, filter_h=2, filter_w=2, "
        f"dilation_h=1, dilation_w={dilation}, stride_h=1, stride_w={stride}, pad_value={pad_value} : i32, "
        f"channel_size=32{', dst_stride=1' if arch == 'a5' else ''}{more}"
    )
    body = f"""%image = pto.alloc_tile {{config = #pto.conv_tile_config<{config}>}} : {IMAGE}
%weights = pto.alloc_tile : {WEIGHTS}
%l = pto.alloc_tile : {left}
%r = pto.alloc_tile : {RIGHT}
%sum = pto.alloc_tile : {ACC}
{load("image", "%x", IMAGE, (1, PLANES, HEIGHT, WIDTH, BLOCK), "nc1hwc0")}
{load("weights", "%w", WEIGHTS, (PLANES, 2, 2, FILTERS, BLOCK), "fractal_z")}
{set_up}
pto.timg2col %l, %image, pos_m = %first {mode} : {left}, {IMAGE}
pto.textract ins(%weights, %c0, %c0 : {WEIGHTS}, index, index) outs(%r : {RIGHT})
pto.tmatmul ins(%l, %r : {left}, {RIGHT}) outs(%sum : {ACC})
pto.timg2col %l, %image, pos_m = %first, pos_k = %c64 {mode} : {left}, {IMAGE}
pto.textract ins(%weights, %c64, %c0 : {WEIGHTS}, index, index) outs(%r : {RIGHT})
pto.tmatmul.acc ins(%sum, %l, %r : {ACC}, {left}, {RIGHT}) outs(%sum : {ACC})
{store("out", "%y", "%sum", ACC, 16, 16)}"""
    return function(body, "%x: !pto.ptr<f16>, %w: !pto.ptr<f16>, %y: !pto.ptr<f32>, %first: index", kind="cube")


def arrays():
    rng = np.random.default_rng(0)
    x = rng.integers(-4, 4, (PLANES, HEIGHT, WIDTH, BLOCK)).astype(np.float16)
    return x, rng.integers(-4, 4, (PLANES, 2, 2, FILTERS, BLOCK)).astype(np.float16), np.zeros((16, 16), np.float32)


def direct(x, w, pads=(1, 0, 1, 0), stride=1, dilation=1, pad_value=0):
    padded = np.pad(x.astype(np.float32), [(0, 0), pads[2:], pads[:2], (0, 0)], constant_values=pad_value)
    rows, cols = range(padded.shape[1] - 1), range(0, padded.shape[2] - dilation, stride)
    windows = [padded[:, y : y + 2, at : at + dilation + 1 : dilation] for y in rows for at in cols]
    return np.einsum("mphwc,phwnc->mn", windows, w.astype(np.float32))


@pytest.mark.parametrize("arch", ["a3", "a5"])
@pytest.mark.parametrize(
    ("geometry", "first"),
    [({}, 0), ({}, 16), ({"pads": (1, 2, 0, 1), "stride": 2, "pad_value": 3}, 0), ({"dilation": 2}, 0)],
)
def test_values_before_and_after_compiling(arch, geometry, first):
    x, w, y = arrays()
    source = ptolab.load(convolution(arch, **geometry), arch=arch)
    for program, insert_sync in ((source, True), (ptolab.load(source.compile(insert_sync=True, emit="ir")), False)):
        y[:] = 0
        assert program.run(x, w, y, first, insert_sync=insert_sync).verdict == "clean"
        np.testing.assert_array_equal(y, direct(x, w, **geometry)[first : first + 16])


def test_an_automatic_mode_needs_no_set_up():
    x, w, y = arrays()
    outcome(convolution(mode="{fmatrixMode = #pto.fmatrix_mode<a_auto>}", set_up="", pad_value=2), x, w, y, 0)
    np.testing.assert_array_equal(y, direct(x, w, pad_value=2)[:16])


def test_a_manual_mode_reads_the_registers_of_its_own_bank():
    (finding,) = outcome(convolution(mode=""), *arrays(), 0).findings
    assert finding.kind == "invalid" and "no pto.set_fmatrix" in finding.message


def test_what_is_not_modelled_is_not_called_clean():
    assert outcome(convolution(more=", repeat_time=2"), *arrays(), 0).verdict == "incomplete"


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("%image16, %image1]", "%image32, %image1]", "a stride of 32"),
        ("1x2x4x8x16xf16, #", "1x2x8x4x16xf16, #", "2x8x4"),
    ],
)
def test_the_load_of_an_image_goes_by_the_axes_of_its_tile(old, new, words):
    text = convolution().replace(old, new).replace("%image =", "%image32 = arith.constant 32 : index\n%image =")
    if "2x8x4" in new:
        text = text.replace("%image2, %image4, %image8,", "%image2, %image8, %image4,")
    assert words in outcome(text, *arrays(), 0).findings[0].message


def test_the_load_of_the_image_must_be_waited_for():
    findings = outcome(convolution(), *arrays(), 0, check=True).findings
    assert any(finding.kind == "race" and "timg2col" in finding.message for finding in findings)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        ("pos_k = %c64", "pos_k = %c128", "has 128 columns"),
        ("stride_h=1", "stride_h=256", "below 256"),
        ("filter_h=2", "filter_h=0", "above 0"),
        ("filter_h=2", "filter_height=2", "no field 'filter_height'"),
        ("pad_list=1x0x1x0", "pad_list=1x0x1x256", "four numbers below 256"),
        ("channel_size=32", "channel_size=32, dst_stride=1", "only on A5"),
        (SET_UP, f"pto.tabs ins(%image : {IMAGE}) outs(%image : {IMAGE})", "does not work on conv tiles"),
    ],
)
def test_refusals(old, new, words):
    with pytest.raises(ptolab.InputError, match=words):
        ptolab.load(convolution().replace(old, new)).compile()
