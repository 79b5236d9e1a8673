"""The one table of the debugger's breakpoints. Each is a site, and has an owner: a binding, a hook or a helper."""

from __future__ import annotations

import contextlib
import re
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import anyio

from gpu_dap.mi import parsing
from gpu_dap.mi.commands import console, quote
from gpu_dap.mi.debugger import Debugger
from gpu_dap.mi.records import DebuggerError, Fields, Record

Send = Callable[[Sequence[str]], Awaitable[list[Record]]]

# The fields in which a result or a halt describes a watchpoint.
_WATCHPOINTS = ("wpt", "hw-rwpt", "hw-awpt")
_NUMBER = re.compile(r'bkpt=\{number="(\d+)"')
_TIMES = re.compile(r',times="(\d+)"')


@dataclass(frozen=True)
class CodeLocation:
    """One address that the debugger has bound a site to."""

    number: str
    address: int
    enabled: bool
    rejects_condition: bool
    function: str
    file: str | None
    line: int


@dataclass(eq=False)
class Owner:
    """Whoever needs sites. The table keeps `sites` up to date."""

    sites: list[Site] = field(default_factory=list, kw_only=True)

    @property
    def locations(self) -> list[CodeLocation]:
        return [location for site in self.sites for location in site.locations]

    @property
    def is_users(self) -> bool:
        """Whether a typed command may delete or disable its sites. Ours are put back."""
        return False


@dataclass(eq=False)
class Site:
    number: str
    owner: Owner
    # The command that made it; none for one that the user typed.
    command: str = ""
    # The debugger's latest description.
    fields: Fields = field(default_factory=dict)
    locations: list[CodeLocation] = field(default_factory=list)
    # The notice that the description came in, without its count of hits.
    notice: str = ""
    enabled: bool = True
    # While this is above 0 the debugger has it disabled, whatever `enabled` says.
    suspensions: int = 0

    def is_at(self, address: int) -> bool:
        return self.enabled and any(each.enabled and each.address == address for each in self.locations)


class Sites:
    def __init__(self, mi: Debugger, adopt: Callable[[Fields], Owner], changed: Callable[[Owner], None]) -> None:
        """`adopt` gives the owner for one that the user made. `changed` hears of what the debugger does unasked."""
        self._mi, self._adopt, self._changed = mi, adopt, changed
        self._by_number: dict[str, Site] = {}
        self._counted: list[Site] = []
        self._lost: list[Site] = []
        # A console command tells of the site that it makes by a notice alone.
        self._making: tuple[Owner, str] | None = None
        # Those that wanted the latest halt, by the debugger's own account.
        self.triggered: list[Site] = []
        mi.subscribe("=breakpoint-created", lambda record: self._on_described(record["bkpt"]))
        mi.subscribe("=breakpoint-modified", self._on_modified)
        mi.subscribe("=breakpoint-deleted", lambda record: self._on_deleted(record["id"]))
        mi.subscribe("*stopped", self._on_stopped)

    def __iter__(self) -> Iterator[Site]:
        return iter(list(self._by_number.values()))

    def at(self, address: int) -> list[Site]:
        return [site for site in self._by_number.values() if site.is_at(address)]

    # What we do

    async def insert(self, owner: Owner, places: Iterable[str], send: Send | None = None) -> list[Site]:
        """`places` are arguments of `-break-insert`."""
        return await self.create(owner, [f"-break-insert {place}" for place in places], send)

    async def create(self, owner: Owner, commands: Sequence[str], send: Send | None = None) -> list[Site]:
        """Raises if none of the commands makes a site. `send` runs them at some place."""
        results = await (send or self._mi.pipeline)(commands) if commands else []
        made = [
            self._add(owner, result.fields[kind], command)
            for command, result in zip(commands, results, strict=True)
            for kind in ("bkpt", "wpt")
            if kind in result.fields
        ]
        if results and not made:
            raise DebuggerError(results[0].message or results[0].warnings.strip() or "The debugger made no breakpoint.")
        return made

    async def catch(self, owner: Owner, event: str) -> None:
        """For a catchpoint that has no MI command. A debugger that lacks it makes no site."""
        self._making = owner, f"catch {event}"
        try:
            await self._mi.pipeline([console(self._making[1])])
        finally:
            self._making = None

    async def delete(self, sites: Iterable[Site]) -> None:
        await self._send([f"-break-delete {site.number}" for site in list(sites) if self._drop(site.number)])

    async def enable(self, sites: Iterable[Site], enabled: bool) -> None:
        changing = [site for site in sites if site.enabled != enabled]
        for site in changing:
            site.enabled = enabled
        await self._switch([site for site in changing if not site.suspensions], enabled)

    async def disable_at(self, site: Site, address: int) -> None:
        """Its other locations stay, and so do those that load later."""
        await self.refresh([site])
        await self.switch_at([site], {address: False})

    async def switch_at(self, sites: Sequence[Site], wanted: Mapping[int, bool]) -> None:
        """Turn the locations at some addresses on or off."""
        commands = [
            f"-break-{'disable' if each.enabled else 'enable'} {_location_number(site, each)}"
            for site in sites
            for each in site.locations
            if wanted.get(each.address, each.enabled) != each.enabled
        ]
        if await self._send(commands):
            await self.refresh(sites)

    async def set_condition(self, sites: Sequence[Site], condition: str, force: bool) -> None:
        """With `force`, the locations at which it can't be parsed are turned off; without, it is refused."""
        option, text = ("--force " * force, f" {quote(condition)}") if condition else ("", "")
        await self._send([f"-break-condition {option}{site.number}{text}" for site in sites])
        await self.refresh(sites)

    async def refresh(self, sites: Sequence[Site]) -> None:
        """The debugger doesn't announce a change that an MI command made."""
        for result in await self._send([f"-break-info {site.number}" for site in sites]):
            for fields in result["BreakpointTable"]["body"]:
                self._on_described(fields)

    @contextlib.asynccontextmanager
    async def temporary(self, places: Iterable[str]) -> AsyncIterator[None]:
        helper = Owner()
        try:
            await self.insert(helper, places)
            yield
        finally:
            with anyio.CancelScope(shield=True):
                await self.delete(helper.sites)

    @contextlib.asynccontextmanager
    async def suspended(self, sites: Iterable[Site]) -> AsyncIterator[None]:
        """Meanwhile they halt nothing. They may be changed or deleted, and suspended a second time."""
        held = list(sites)
        for site in held:
            site.suspensions += 1
        try:
            await self._switch([site for site in held if site.enabled and site.suspensions == 1], False)
            yield
        finally:
            for site in held:
                site.suspensions -= 1
            with anyio.CancelScope(shield=True):
                await self._switch([site for site in held if site.enabled and not site.suspensions], True)

    async def _switch(self, sites: list[Site], enabled: bool) -> None:
        if numbers := [site.number for site in sites if site.number in self._by_number]:
            await self._send([f"-break-{'enable' if enabled else 'disable'} {' '.join(numbers)}"])

    async def _send(self, commands: list[str]) -> list[Record]:
        """Tidying up must not hide why the debugger has gone."""
        return [] if self._mi.gone else await self._mi.pipeline(commands)

    # What the user's own commands do

    async def reconcile(self) -> None:
        """Take over what they did to the user's sites, and undo what they did to ours."""
        listed = {
            fields["number"]: fields for fields in (await self._mi.send("-break-list"))["BreakpointTable"]["body"]
        }
        for number in self._by_number.keys() - listed.keys():
            self._on_deleted(number)
        for number, fields in listed.items():
            self._on_described(fields)
            site = self._by_number[number]
            if not site.owner.is_users and site.enabled != (fields["enabled"] == "y"):
                await self._switch([site], site.enabled)
        while self._lost:
            site = self._lost.pop(0)
            if site.command.startswith("catch "):
                await self.catch(site.owner, site.command.removeprefix("catch "))
                continue
            with contextlib.suppress(DebuggerError):
                await self.enable(await self.create(site.owner, [site.command]), site.enabled)

    def _add(self, owner: Owner, fields: Fields, command: str = "") -> Site:
        site = self._by_number[fields["number"]] = Site(fields["number"], owner, command, fields, _locations(fields))
        owner.sites.append(site)
        return site

    def _drop(self, number: str) -> Site | None:
        if site := self._by_number.pop(number, None):
            site.owner.sites.remove(site)
        return site

    def _on_described(self, fields: Fields) -> None:
        site = self._by_number.get(fields["number"])
        before = site and (site.locations, site.enabled)
        if not site:
            owner, command = self._making or (self._adopt(fields), "")
            site = self._add(owner, fields, command)
        site.fields, site.locations, site.notice = fields, _locations(fields), ""
        if site.owner.is_users and not site.suspensions:
            site.enabled = fields.get("enabled", "y") == "y"
        if before != (site.locations, site.enabled):
            self._changed(site.owner)

    def _on_modified(self, record: Record) -> None:
        number = _NUMBER.match(record.text)
        if not (site := self._by_number.get(number[1] if number else "")):
            return
        times = _TIMES.search(record.text)
        hits, before = int(times[1]) if times else 0, site.fields
        # The debugger counts a hit once the condition holds, even if it is to be ignored or only printed.
        if hits > int(before.get("times", 0)) and "ignore" not in before and before.get("type") != "dprintf":
            self._counted.append(site)
        # Most notices only count a hit, and one with many locations is slow to parse.
        if (notice := _TIMES.sub("", record.text)) == site.notice:
            site.fields["times"] = hits
        else:
            self._on_described(record["bkpt"])
            site.notice = notice

    def _on_deleted(self, number: str) -> None:
        if site := self._drop(number):
            self._lost += [site] * (not site.owner.is_users)
            self._changed(site.owner)

    def _on_stopped(self, record: Record) -> None:
        """A halt names one breakpoint, however many share its address."""
        halt = record.fields
        watches = (halt[kind] for kind in _WATCHPOINTS if kind in halt)
        fired = [each["number"] for watch in watches for each in (watch if isinstance(watch, list) else [watch])]
        named = [site for number in (halt.get("bkptno"), *fired) if (site := self._by_number.get(str(number)))]
        self.triggered, self._counted = list(dict.fromkeys([*named, *self._counted])), []


def _location_number(site: Site, location: CodeLocation) -> str:
    """gdb takes a site's only location for the whole site, unless it is in a range, whose rest it then refuses."""
    return location.number if len(site.locations) > 1 else f"{site.number}.1-2"


def _locations(breakpoint: Fields) -> list[CodeLocation]:
    return [
        CodeLocation(
            number=location["number"],
            address=parsing.address(location["addr"]),
            enabled=location["enabled"] == "y",
            rejects_condition=location["enabled"].startswith("N"),
            function=location.get("func") or location.get("at", ""),
            file=location.get("fullname") or location.get("file"),
            line=int(location.get("line", 0)),
        )
        for location in breakpoint.get("locations") or [breakpoint | {"enabled": "y"}]
        if location.get("addr", "").startswith("0x")
    ]
