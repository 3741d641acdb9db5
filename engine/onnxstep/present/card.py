"""A model's card."""

from collections.abc import Sequence

from onnxstep.model.card import Card, model_card
from onnxstep.model.graph import Finding, Model
from onnxstep.present.blocks import Line, Section, Tone, plain_table
from onnxstep.wording import clipped, counted, size_text

TONES: dict[str, Tone] = {"error": "bad", "warning": "warning", "note": ""}


def facts(card: Card) -> dict[str, str]:
    external = f", with {counted(card.external_files, 'weight file')}" * bool(card.external_files)
    subgraphs = f", with {counted(card.subgraphs, 'subgraph')}" * bool(card.subgraphs)
    by_type = ", ".join(f"{count:,} {name}" for name, count in card.parameters_by_dtype.items())
    every = {
        "File": size_text(card.file_bytes) + external if card.file_bytes else "",
        "Producer": card.producer,
        "IR version": str(card.ir_version),
        "Opsets": ", ".join(f"{domain} {version}" for domain, version in card.opsets.items()),
        "Domain": card.domain,
        "Version": str(card.version or ""),
        "Nodes": f"{card.nodes:,}{subgraphs}",
        "Parameters": f"{by_type} ({size_text(card.parameter_bytes)})" if by_type else "none",
    }
    return {title: text for title, text in every.items() if text}


def sections(card: Card, findings: Sequence[Finding], most: int | None = None) -> list[Section]:
    def listing(title: str, rows: Sequence[Sequence[str]], *figures: str) -> Section:
        return Section(title, table=plain_table(rows, "name", *(figures or ["text"])), most=most)

    about = [*facts(card).items(), *[("About", _brief(card.doc))] * bool(card.doc)]
    calls = [(x.name, counted(x.nodes, "node"), counted(x.calls, "call")) for x in card.functions]
    faults = [Line(f"{each.severity}: {each.message}", TONES[each.severity]) for each in findings]
    return [
        Section(card.name or "model", table=plain_table(about, "text", "text")),
        listing("Inputs", [(port.name, port.type) for port in card.inputs]),
        listing("Outputs", [(port.name, port.type) for port in card.outputs]),
        listing("Operators", [(op, f"{n:,}") for op, n in card.operators.items()], "number"),
        listing("Functions", calls, "number", "number"),
        listing("Metadata", [(key, _brief(text)) for key, text in card.metadata.items()]),
        Section("Findings", faults or [Line("None.")] * (most is None), most=most or 50),
    ]


def gist(model: Model) -> list[Section]:
    return sections(model_card(model), [x for x in model.findings if x.severity != "note"], most=6)


def _brief(text: str) -> str:
    """A metadata value may be a whole vocabulary."""
    return clipped(" ".join(text[:1000].split()), 100)
