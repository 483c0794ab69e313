"""Named parameters, however a switch's HTTP client likes to send them."""

from typing import Annotated, TypeVar

from fastapi import Depends, HTTPException, Request
from pydantic import BaseModel, ValidationError
from starlette.datastructures import QueryParams
from starlette.requests import ClientDisconnect

from earmark.errors import explain
from earmark.telephony.parser import Parameters, json_object

_LARGEST_BODY_BYTES = 64 << 10
_Model = TypeVar("_Model", bound=BaseModel)
_LISTS = ("languages", "priors", "types")


def named(query: QueryParams) -> dict[str, str]:
    """HTTP libraries write a list as `languages=en&languages=es`."""
    return {name: ",".join(query.getlist(name)) if name in _LISTS else query[name] for name in query}


async def read_body(request: Request) -> bytes:
    body = b""
    try:
        async for piece in request.stream():
            body += piece
            if len(body) > _LARGEST_BODY_BYTES:
                raise HTTPException(413, f"the body may have {_LARGEST_BODY_BYTES >> 10} KiB")
    except ClientDisconnect:
        raise HTTPException(400, "the body was cut short") from None
    return body


async def _parameters(request: Request) -> Parameters:
    body = await read_body(request)
    # `curl -d` labels JSON as a form, so the label says nothing.
    is_json = body.lstrip().startswith((b"{", b"["))
    fields = json_object(body) if is_json else named(QueryParams(body.decode(errors="replace")))
    if fields is None:
        raise HTTPException(400, "the body must be a form or a JSON object")
    return {**named(request.query_params), **fields}


Form = Annotated[Parameters, Depends(_parameters)]
"""The query, and a body that is a form or a JSON object."""


def validated(model: type[_Model], parameters: Parameters) -> _Model:
    try:
        return model.model_validate(parameters)
    except ValidationError as error:
        raise HTTPException(400, explain(error)) from None
