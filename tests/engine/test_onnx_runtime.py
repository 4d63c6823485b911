from pathlib import Path

import numpy as np
import onnx.parser
import pytest

from endcap import onnx_runtime

PRODUCTS = """<ir_version: 9, opset_import: ["": 20]>
products (float[count, width] queries, float[n, width] vectors) => (float[count, n] scores) {
    scores = Gemm<transB = 1>(queries, vectors)
}"""


def test_the_product_graph_is_this_text_serialised():
    assert onnx.load(Path(onnx_runtime.__file__).with_name("products.onnx")) == onnx.parser.parse_model(PRODUCTS)


@pytest.mark.parametrize("count", [0, 1, 2, 70])
@pytest.mark.parametrize("shape", [(0, 8), (5, 0), (1, 1), (999, 33)])
def test_products_are_numpys(count, shape):
    random = np.random.default_rng(0)
    queries = random.standard_normal((2 * count, shape[1]))[::2]
    vectors = random.standard_normal(shape, np.float32)
    np.testing.assert_allclose(onnx_runtime.products(queries, vectors), queries @ vectors.T, atol=1e-4)
