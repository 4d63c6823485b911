"""`POST /webhooks/shopify` and `POST /webhooks/segment`. Each exists only while its secret is set."""

import asyncio
import base64
import hmac
import logging
import zlib
from collections.abc import Mapping
from typing import Annotated, Any

import orjson
from fastapi import APIRouter, Header, Request

from endcap.errors import InputError
from endcap_service.access import Role, read_secret
from endcap_service.problems import HTTPError
from endcap_service.service import Service
from endcap_service.webhooks import shopify_orders, shopify_products
from endcap_service.webhooks.deliveries import Delivered
from endcap_service.webhooks.segment import SegmentCalls

log = logging.getLogger("endcap")

SHOPIFY_SECRET = "ENDCAP_SHOPIFY_SECRET"
SEGMENT_SECRET = "ENDCAP_SEGMENT_SECRET"
ORDER_TOPICS = {
    f"orders/{action}" for action in ("create", "updated", "paid", "cancelled", "fulfilled", "partially_fulfilled")
}
LOCKS = 64

OptionalHeader = Annotated[str, Header()]


def create_router(service: Service, environment: Mapping[str, str]) -> APIRouter:
    router = APIRouter(tags=[Role.SIGNED])
    if secret := read_secret(environment, SHOPIFY_SECRET):
        _add_shopify(router, service, secret.encode())
    if secret := read_secret(environment, SEGMENT_SECRET):
        _add_segment(router, service, secret.encode())
    return router


def _add_shopify(router: APIRouter, service: Service, secret: bytes) -> None:
    # One action sends several deliveries at once, and each reads and writes what is known of its order or product.
    locks = [asyncio.Lock() for _ in range(LOCKS)]

    @router.post("/webhooks/shopify")
    async def receive_from_shopify(
        request: Request,
        x_shopify_hmac_sha256: OptionalHeader = "",
        x_shopify_topic: OptionalHeader = "",
        x_shopify_triggered_at: OptionalHeader = "",
        x_shopify_test: OptionalHeader = "",
    ) -> Delivered:
        """Take an order, a refund or a product. Other topics are acknowledged and passed over."""
        body = await request.body()
        if not hmac.compare_digest(
            x_shopify_hmac_sha256.encode(), base64.b64encode(hmac.digest(secret, body, "sha256"))
        ):
            raise HTTPError(401, f"X-Shopify-Hmac-Sha256 isn't the body's signature under {SHOPIFY_SECRET}.")
        if x_shopify_test.lower() == "true":
            return Delivered(passed_over=["It is a test."])
        document = _parse(body)
        subject = str(document.get("order_id") or document.get("id"))
        async with locks[zlib.crc32(subject.encode()) % LOCKS]:
            return _logged(await _by_topic(service, x_shopify_topic, document, x_shopify_triggered_at))


async def _by_topic(service: Service, topic: str, document: Mapping[str, Any], triggered_at: str) -> Delivered:
    if topic in ORDER_TOPICS:
        return await shopify_orders.receive_order(service, document)
    if topic == "refunds/create":
        return await shopify_orders.receive_refund(service, document)
    if topic in ("products/create", "products/update"):
        return await shopify_products.receive_product(service, document, triggered_at)
    if topic == "products/delete":
        return await shopify_products.receive_deletion(service, document)
    # Shopify removes a subscription that keeps getting errors.
    return Delivered(passed_over=[f"The topic {topic[:80]!r} isn't used."])


def _add_segment(router: APIRouter, service: Service, secret: bytes) -> None:
    calls = SegmentCalls(service)

    @router.post("/webhooks/segment")
    async def receive_from_segment(request: Request, x_signature: OptionalHeader = "") -> Delivered:
        """Take one call of Segment's e-commerce specification."""
        body = await request.body()
        if not hmac.compare_digest(x_signature.encode(), hmac.digest(secret, body, "sha1").hex().encode()):
            hint = " Turn batching off: Segment signs only a batch's first call." if body.startswith(b"[") else ""
            raise HTTPError(401, f"X-Signature isn't the body's signature under {SEGMENT_SECRET}.{hint}")
        return await calls.receive(_parse(body))


def _parse(body: bytes) -> dict[str, Any]:
    try:
        document = orjson.loads(body)
    except orjson.JSONDecodeError:
        document = None
    if not isinstance(document, dict):
        raise InputError("The body must be one JSON object.")
    return document


def _logged(reply: Delivered) -> Delivered:
    """Shopify shows nobody the replies."""
    for reason in reply.passed_over:
        log.info("Passed over a delivery from Shopify, or a part of it. %s", reason)
    return reply
