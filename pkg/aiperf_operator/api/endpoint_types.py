"""What each of the engine's endpoint types supports."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class EndpointType:
    form_data: bool = False
    cache_bust: bool = False
    tokenizing: bool = True
    streaming: bool = False
    system_prompt: bool = False
    produces_tokens: bool = False


_CONVERSATION = EndpointType(cache_bust=True, streaming=True, system_prompt=True, produces_tokens=True)
_STREAMED = EndpointType(streaming=True, produces_tokens=True)
_PLAIN = EndpointType()

ENDPOINT_TYPES: Mapping[str, EndpointType] = {
    "audio_transcription": EndpointType(form_data=True, tokenizing=False),
    "chat": _CONVERSATION,
    "chat_embeddings": EndpointType(system_prompt=True),
    "cohere_rankings": _PLAIN,
    "completions": _STREAMED,
    "embeddings": _PLAIN,
    "hf_tei_rankings": _PLAIN,
    "huggingface_generate": _STREAMED,
    "image_edit": EndpointType(form_data=True),
    "image_generation": EndpointType(streaming=True),
    "image_retrieval": EndpointType(tokenizing=False),
    "messages": _CONVERSATION,
    "nim_embeddings": _PLAIN,
    "nim_rankings": _PLAIN,
    "raw": _STREAMED,
    "responses": _CONVERSATION,
    "solido_rag": _STREAMED,
    "template": _STREAMED,
    "video_generation": EndpointType(form_data=True),
}


def types_with(feature: str) -> list[str]:
    return sorted(name for name, supports in ENDPOINT_TYPES.items() if getattr(supports, feature))


FORM_DATA_TYPES = types_with("form_data")
