"""The rows of a brabo snapshot. Fields with a default are absent from snapshots that brabo's scripts saved."""

from typing import Any

from msgspec import Struct


class EventRow(Struct, gc=False):
    sessao: str
    seq: int
    tipo: str
    ator: str
    em: str
    atorTipo: str = "agent"
    projetoId: str | None = None
    payload: Any = None
    id: str | None = None


class UsageRow(Struct, gc=False):
    sessao: str
    ator: str
    em: str
    modelo: str | None = None
    entrada: int | None = None
    saida: int | None = None
    custoMicros: int | None = None


class SessionRow(Struct):
    id: str
    projetoId: str | None = None
    projeto: str | None = None
    status: str | None = None
    motivo: str | None = None


class InstructionRow(Struct):
    projetoId: str
    ator: str
    conteudo: str | None = None


class TaskRow(Struct):
    id: str
    storyId: str | None = None
    title: str = ""


class StoryRow(Struct):
    id: str
    title: str = ""
    rf: list[Any] | None = None
    rnf: list[Any] | None = None


class ModulesRow(Struct):
    projetoId: str
    modulos: Any = None


class ActionRow(Struct):
    id: str
    status: str
    execution_result: Any = None
    rejection_reason: str | None = None


class BraboData(Struct):
    eventos: list[EventRow]
    usos: list[UsageRow]
    sessoes: list[SessionRow] = []
    instrucoes: list[InstructionRow] = []
    tarefas: list[TaskRow] = []
    historias: list[StoryRow] = []
    modulos: list[ModulesRow] = []
    acoes: list[ActionRow] = []
