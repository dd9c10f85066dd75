"""The page's Gradio components, and what their events do."""

import json
import logging
import traceback
from collections.abc import Iterator
from importlib.resources import files
from typing import Any

import gradio as gr

from esc_models.core.errors import InputError
from esc_models.serving.page.conversation import Exchange, Supporter
from esc_models.serving.page.rendering import HEADER, TITLE, render, render_problem

logger = logging.getLogger(__name__)

Updates = Iterator[dict[Any, Any]]

_EVENTS_AT_ONCE = 32
_FAILED = "The model could not reply. Please try again."
# Without autocomplete, the browser keeps no list of what was typed.
_FORGETFUL = gr.InputHTMLAttributes(autocomplete="off")
_SETTING: dict[str, Any] = {"max_lines": 3, "min_width": 280, "html_attributes": _FORGETFUL}
_BUSY = "document.getElementById('log').ariaBusy"


def asset(name: str) -> str:
    return (files(__package__) / name).read_text(encoding="utf-8")


class Page:
    def __init__(self, supporter: Supporter) -> None:
        self.supporter = supporter
        with gr.Blocks(title=TITLE, analytics_enabled=False, fill_width=True) as self.blocks:
            self._lay_out()
            self._connect()

    def _lay_out(self) -> None:
        plain: dict[str, Any] = {"apply_default_css": False, "js_on_load": None}
        gr.HTML(HEADER, elem_id="header", **plain)
        self.transcript = gr.HTML(
            html_template='<div id="log" role="log" aria-label="Conversation" tabindex="0"></div>',
            js_on_load=asset("transcript.js"),
            apply_default_css=False,
        )
        self.record = gr.Textbox("[]", visible=False)
        with gr.Row(elem_id="composer"):
            self.message = gr.Textbox(
                label="Your message",
                placeholder="What is on your mind?",
                container=False,
                max_lines=5,
                autofocus=True,
                html_attributes=_FORGETFUL,
            )
            self.send = gr.Button("Send", variant="primary", scale=0, min_width=80)
        self.problem = gr.HTML(elem_id="problem", **plain)
        with gr.Row(elem_id="actions"):
            self.retry, self.restart, self.download = (
                gr.Button(name, size="md", min_width=90)
                for name in ("Retry", "Start again", "Download")
            )
        with gr.Row():
            self.situation = gr.Textbox(
                label="Situation", placeholder="Optional: what this is about", **_SETTING
            )
            self.steering = self._steering()

    def _steering(self) -> Any:
        if self.supporter.takes_concepts:
            return gr.Textbox(label="Concepts", placeholder="Optional: words to force", **_SETTING)
        names = self.supporter.strategies
        choices = [("Let the model choose", ""), *zip(names, names, strict=True)]
        return gr.Dropdown(choices, value="", label="Strategy", visible=bool(names), min_width=280)

    def _connect(self) -> None:
        # One event for all of them, since Gradio then ignores a second press until it has ended.
        gr.on(
            [self.message.submit, self.send.click, self.retry.click, self.restart.click],
            self._act,
            [self.record, self.message, self.situation, self.steering],
            [self.transcript, self.record, self.message, self.situation, self.problem],
            js=f"(...inputs) => {{ {_BUSY} = true; return inputs.slice(0, 4) }}",
            trigger_mode="once",
            show_progress="hidden",
            concurrency_limit=_EVENTS_AT_ONCE,
            # Gradio's own checks would print the value that fails them.
            preprocess=False,
            api_visibility="private",
        ).then(None, js=f"() => {{ {_BUSY} = false }}")
        self.download.click(None, [self.record, self.situation], js=asset("download.js"))
        self.blocks.unload(self._leave)

    def _act(
        self,
        record: str,
        message: str,
        situation: str,
        steering: str,
        event: gr.EventData,
        request: gr.Request,
    ) -> Updates:
        visitor, about = str(request.session_hash), (situation or "", steering or "")
        try:
            if event.target is self.restart:
                self.supporter.forget(visitor)
                emptied: dict[Any, Any] = {self.message: "", self.problem: ""}
                emptied |= {self.situation: gr.update(value="", interactive=True)}
                yield emptied | {self.record: "[]", self.transcript: _place(0, "")}
            elif event.target is self.retry:
                yield from self._reply(
                    self.supporter.ask_again(json.loads(record), *about), visitor
                )
            else:
                exchange = self.supporter.ask(json.loads(record), message or "", *about)
                yield from self._reply(exchange, visitor)
        except InputError as error:
            yield {self.problem: render_problem(str(error))}
        except Exception as error:
            # An error's own text may quote the conversation; its traceback's lines cannot.
            frames = "".join(traceback.format_tb(error.__traceback__))
            logger.error("A reply failed with %s:\n%s", type(error).__name__, frames)
            yield {self.problem: render_problem(_FAILED)}

    def _reply(self, exchange: Exchange, visitor: str) -> Updates:
        number = exchange.number
        # The guard reads a situation as the oldest turn, so a later one would rewrite its past.
        taken: dict[Any, Any] = {self.situation: gr.update(interactive=False)}
        taken |= {self.message: ""} if exchange.rejected is None else {}
        yield {self.transcript: _place(number, render(exchange)), self.problem: "", **taken}
        try:
            done = self.supporter.answer(exchange, visitor)
        except Exception:
            yield {
                self.transcript: _place(number, ""),
                self.record: _dumps(exchange.earlier),
                self.message: exchange.message,
                self.situation: gr.update(interactive=not exchange.earlier),
            }
            raise
        yield {self.transcript: _place(number, render(done)), self.record: _dumps(done.messages)}

    def _leave(self, request: gr.Request) -> None:
        visitor = str(request.session_hash)
        self.supporter.forget(visitor)
        # Gradio would keep its copy of the components' values until it needs the room.
        self.blocks.state_holder.session_data.pop(visitor, None)
        self.blocks.state_holder.time_last_used.pop(visitor, None)


def _dumps(value: object) -> str:
    """Unescaped, lest a conversation in another script reach the request limit early."""
    return json.dumps(value, ensure_ascii=False)


def _place(number: int, html: str) -> str:
    """For transcript.js: this takes the place of exchange `number` and all after it."""
    return _dumps({"number": number, "html": html})
