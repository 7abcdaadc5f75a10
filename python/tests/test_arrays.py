import io

import pytest

from levada import _arrays

np = pytest.importorskip("numpy")


@pytest.mark.parametrize(
    "dtype", ["?", "u1", ">i4", "f2", "<f8", "c16", "g", "M8[s]", "U3", [("a", "i2"), ("b", "f4")]]
)
def test_an_array_of_any_layout_gives_the_file_that_numpy_writes(dtype):
    cube = np.zeros((2, 3, 4), dtype)
    cube[...] = np.arange(24).reshape(cube.shape)
    for array in (
        cube,
        cube.T,
        cube[:, ::2],
        cube[:0],
        cube[0, 0],
        cube[:1, :1].T,
        cube[0, 0, 0, ...],
    ):
        expected, written = io.BytesIO(), io.BytesIO()
        np.save(expected, array)
        _arrays.write(array, written)
        assert _arrays.encode(array) == written.getvalue() == expected.getvalue()


def test_objects_and_masks_are_refused():
    with pytest.raises(ValueError, match="Object arrays"):
        _arrays.encode(np.array([{}]))
    with pytest.raises(TypeError, match="mask"):
        _arrays.encode(np.ma.array([1]))
