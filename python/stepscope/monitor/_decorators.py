"""Spans as decorators. A wrapper is the same kind of function as the one that it wraps."""

from __future__ import annotations

import functools
import inspect
from collections.abc import AsyncGenerator, Callable, Generator
from typing import TYPE_CHECKING, Any

from stepscope.monitor._compiled import idle_span, traced_as

if TYPE_CHECKING:
    from stepscope._native.monitor import Monitor, Span

    Opener = Callable[[], Span]


def _plain(function: Any, span: Opener, waits: bool) -> Any:
    def wrapper(*args: Any, **kwargs: Any) -> Any:
        with span():
            return function(*args, **kwargs)

    def waiting_wrapper(*args: Any, **kwargs: Any) -> Any:
        with span() as opened:
            return opened.wait_for(function(*args, **kwargs))

    return waiting_wrapper if waits else wrapper


def _coroutine(function: Any, span: Opener, waits: bool) -> Any:
    async def wrapper(*args: Any, **kwargs: Any) -> Any:
        with span() as opened:
            result = await function(*args, **kwargs)
            return opened.wait_for(result) if waits else result

    return wrapper


def _generator(function: Any, span: Opener, waits: bool) -> Any:
    """Each resumption is one call, so that the consumer's time is left out."""

    def wrapper(*args: Any, **kwargs: Any) -> Generator[Any, Any, Any]:
        inner = function(*args, **kwargs)
        resume, given = inner.send, None
        while True:
            try:
                with span() as opened:
                    item = opened.wait_for(resume(given)) if waits else resume(given)
            except StopIteration as end:
                return end.value
            try:
                resume, given = inner.send, (yield item)
            except GeneratorExit:
                inner.close()
                raise
            except BaseException as thrown:
                resume, given = inner.throw, thrown

    return wrapper


def _async_generator(function: Any, span: Opener, waits: bool) -> Any:
    async def wrapper(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        inner = function(*args, **kwargs)
        resume, given = inner.asend, None
        while True:
            try:
                with span() as opened:
                    item = opened.wait_for(await resume(given)) if waits else await resume(given)
            except StopAsyncIteration:
                return
            try:
                resume, given = inner.asend, (yield item)
            except GeneratorExit:
                await inner.aclose()
                raise
            except BaseException as thrown:
                resume, given = inner.athrow, thrown

    return wrapper


_KINDS = (
    (inspect.iscoroutinefunction, _coroutine),
    (inspect.isasyncgenfunction, _async_generator),
    (inspect.isgeneratorfunction, _generator),
    (callable, _plain),
)


def decorate(function: Any, core: Monitor, name: str, category: object, track_memory: bool, wait: object) -> Any:
    if isinstance(function, staticmethod | classmethod):
        return type(function)(decorate(function.__func__, core, name, category, track_memory, wait))
    wrap = next((wrap for is_kind, wrap in _KINDS if is_kind(function)), None)
    if wrap is None:
        raise TypeError(f"a span decorates a function, not {function!r}")

    @traced_as(lambda: idle_span(name))
    def span() -> Span:
        return core.span(name, category, track_memory, wait)

    wrapper = wrap(function, span, wait is True)
    # Dynamo limits the compilations of one code object, which all wrappers would otherwise share.
    wrapper.__code__ = wrapper.__code__.replace(co_name=f"measured_{getattr(function, '__name__', 'function')}")
    return functools.wraps(function)(wrapper)
