"""From a request to its handler, and from the handler's outcome to exactly one response."""

from __future__ import annotations

import contextlib
import difflib
import functools
import logging
import typing
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

import anyio
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from gpu_dap.model.errors import UserError
from gpu_dap.protocol.connection import Body, Connection, Request
from gpu_dap.protocol.framing import Json

_NOTHING = contextlib.nullcontext()


class Arguments(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, defer_build=True)


class Context(Protocol):
    """What a session gives the router, and the router gives each handler."""

    connection: Connection
    lock: anyio.Lock
    unanswered: dict[int, anyio.CancelScope]

    def after_response(self) -> None:
        """Send the events that the request has caused."""


C = TypeVar("C", bound=Context)
M = TypeVar("M", bound=BaseModel)
H = TypeVar("H", bound=Callable[..., Awaitable[Body | None]])
Handler = Callable[[C, Any], Awaitable[Body | None]]
Preempt = Callable[[C], contextlib.AbstractAsyncContextManager[None]]


def validate(model: type[M], data: object, what: str) -> M:
    try:
        return model.model_validate(_without_nulls(data) if data is not None else {})
    except ValidationError as error:
        problems = (
            f"`{'.'.join(map(str, problem['loc'])) or 'arguments'}`: {problem['msg'].removeprefix('Value error, ')}"
            for problem in error.errors()[:5]
        )
        raise UserError(f"Invalid {what}. {'; '.join(problems)}.") from None


def _without_nulls(data: object) -> object:
    """Some clients write null for a field that they leave out."""
    return {key: value for key, value in data.items() if value is not None} if isinstance(data, dict) else data


@dataclass
class _Route(Generic[C]):
    handler: Handler[C]
    urgent: bool
    cancellable: bool
    preempt: Preempt[C] | None

    @functools.cached_property
    def arguments(self) -> type[BaseModel]:
        model: type[BaseModel] = typing.get_type_hints(self.handler)["arguments"]
        return model


class Router(Generic[C]):
    def __init__(self) -> None:
        self.capabilities: Json = {}
        self._routes: dict[str, _Route[C]] = {}

    def request(
        self,
        command: str,
        *,
        urgent: bool = False,
        cancellable: bool = False,
        preempt: Preempt[C] | None = None,
        **capabilities: object,
    ) -> Callable[[H], H]:
        """Register a handler, with the capabilities that it brings.

        Handlers take turns under the context's lock, in the order of arrival; an `urgent` one doesn't wait.
        One that has a `preempt` is in that context from its arrival, so as to cut short those before it.
        Only a `cancellable` one can be cancelled once it has begun.
        """

        def register(handler: H) -> H:
            self._routes[command] = _Route(handler, urgent, cancellable, preempt)
            self.capabilities |= capabilities
            return handler

        return register

    async def answer(self, context: C, request: Request) -> None:
        route = self._routes.get(request.command)
        if route is None:
            near = difflib.get_close_matches(request.command[:100], self._routes, n=1)
            hint = f" Did you mean `{near[0]}`?" if near else ""
            context.connection.fail(request, f"The request `{request.command[:100]}` is not supported.{hint}")
            return
        answered = False
        # Only a request that waits, or that is long, can be cancelled; the others are spared the scope's cost.
        scope = anyio.CancelScope() if route.cancellable or context.lock.locked() else None
        try:
            with scope or contextlib.nullcontext():
                if scope:
                    context.unanswered[request.seq] = scope
                async with (
                    route.preempt(context) if route.preempt else _NOTHING,
                    _NOTHING if route.urgent else context.lock,
                ):
                    if not route.cancellable:
                        context.unanswered.pop(request.seq, None)
                    await self._run(route, context, request)
                    answered = True
                    if not route.urgent:
                        context.after_response()
        finally:
            context.unanswered.pop(request.seq, None)
            if not answered:
                context.connection.fail(request, "cancelled")

    async def _run(self, route: _Route[C], context: C, request: Request) -> None:
        try:
            arguments = validate(route.arguments, request.arguments, f"arguments for `{request.command}`")
            body = await route.handler(context, arguments)
        except UserError as error:
            context.connection.fail(request, str(error))
        except Exception as error:
            logging.getLogger(__name__).exception("%s failed", request.command)
            context.connection.fail(request, f"gpu-dap failed on `{request.command}` ({error!r}). Please report it.")
        else:
            context.connection.succeed(request, body)
