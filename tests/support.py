"""Names and small builders that the tests share."""

import base64
import io
import json
from pathlib import Path

import PIL.Image
import pytest
import tokenizers

from tokentell import ModelUnavailable, Settings
from tokentell.admission import Admission
from tokentell.formats import read_request
from tokentell.formats.json_text import parse_json
from tokentell.gateway.gateway import Gateway
from tokentell.models.catalogue import Catalogue
from tokentell.prompts.options import ResolvedOptions
from tokentell.prompts.prepare import prepare
from tokentell.prompts.render import Rendered
from tokentell.settings import ModelSettings
from tokentell.web.app import Service, create_app

DEEPSEEK = "DeepSeek-V4-Flash-0731-W4A16-AUTOROUND-REAP"
GLM, MINIMAX, NEMOTRON = "GLM-5.2-3BIT-REAP", "MiniMax-M3-3BIT-REAP", "Nemotron3Ultra-3BIT-REAP"
K2, K3 = "Kimi-K2.6-W4A16-AUTOROUND-REAP", "Kimi-K3-3BIT-REAP"
INKLING, MIMO = "inkling-W4A16-AUTOROUND-REAP", "MiMo-V2.5-W8A16"
LAGUNA, HY3, SMOL = "Laguna-S-2.1-W4A16-AUTOROUND-REAP", "Hy3-W8A16", "SmolLM2-135M-Instruct"
COUNTED = [DEEPSEEK, GLM, K2, K3, MINIMAX, NEMOTRON, INKLING, MIMO]
RENDERED = [*COUNTED, LAGUNA, HY3]

ADMIN_KEY = "the-key-of-the-operator-alone"

ROOT = Path(__file__).parent.parent
CASES = json.loads((ROOT / "tests/conformance/cases.json").read_bytes())
REQUESTS = {case["name"]: case["request"] for case in CASES["conversations"]}
HELLO = [{"role": "user", "content": "Hello"}]
CHATML = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "<|im_start|>assistant"
)

on_both_databases = pytest.mark.parametrize("backend", ["sqlite", "postgresql"])


def need(catalogue, model_id, *parts):
    """The model, or a skip that says which file is missing."""
    model = catalogue.find(model_id)
    try:
        for part in parts or ("tokenizer", "renderer"):
            getattr(model, part)
    except ModelUnavailable as error:
        pytest.skip(str(error).split(": HF_HUB_OFFLINE")[0])
    return model


def read(body, format_name="chat"):
    body = parse_json(json.dumps({"model": "m", **body}).encode())
    return read_request(format_name, body).conversation()


def prompt_text(model, body, format_name="chat"):
    return rendered(model, read(body, format_name)).text


def rendered(model, conversation, **options):
    return Rendered(model, conversation, ResolvedOptions(model.default_options | options))


def count(model, conversation):
    return prepare(model, conversation, ResolvedOptions(model.default_options)).tokens


def say(role, content, **fields):
    return {"role": role, "content": content, **fields}


def text_parts(*texts):
    return [{"type": "text", "text": text} for text in texts]


def call(call_id, name="f", arguments="{}"):
    return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}


def calling(*calls):
    return say("assistant", None, tool_calls=list(calls))


def result(call_id, content="ok"):
    return say("tool", content, tool_call_id=call_id)


def function(name="f", **fields):
    return {"type": "function", "function": {"name": name, **fields}}


def image_bytes(width, height, image_format="PNG"):
    buffer = io.BytesIO()
    PIL.Image.new("RGB", (width, height)).save(buffer, image_format)
    return buffer.getvalue()


def image_part(data):
    return {
        "type": "image_url",
        "image_url": {"url": f"data:image/png;base64,{base64.b64encode(data).decode()}"},
    }


def pdf_bytes(*pages):
    """A PDF with each of these texts on a page, a line to a line."""
    font = "<< /Font << /F << /Subtype /Type1 /BaseFont /Helvetica /Encoding /WinAnsiEncoding >> >> >>"
    kids = " ".join(f"{3 + 2 * n} 0 R" for n in range(len(pages)))
    objects = ["<< /Type /Catalog /Pages 2 0 R >>", f"<< /Type /Pages /Count {len(pages)} /Kids [{kids}] >>"]
    for text in pages:
        drawn = "BT /F 12 Tf 14 TL 72 720 Td " + "".join(f"({line}) ' " for line in text.splitlines()) + "ET"
        page = f"/Parent 2 0 R /MediaBox [0 0 612 792] /Resources {font} /Contents {len(objects) + 2} 0 R"
        objects += [f"<< /Type /Page {page} >>", f"<< /Length {len(drawn)} >>\nstream\n{drawn}\nendstream"]
    file, index = "%PDF-1.4\n", f"xref\n0 {len(objects) + 1}\n0000000000 65535 f \n"
    for number, body in enumerate(objects, 1):
        index += f"{len(file):010} 00000 n \n"
        file += f"{number} 0 obj\n{body}\nendobj\n"
    trailer = f"trailer\n<< /Size {len(objects) + 1} /Root 1 0 R >>\nstartxref\n{len(file)}\n%%EOF\n"
    return (file + index + trailer).encode("latin-1")


def byte_tokenizer(*special):
    """One token for each byte and each special token, so that counts can be worked out by hand."""
    visible = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
    vocabulary = {chr(code): index for index, code in enumerate([*visible, *range(0x100, 0x144)])}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [], byte_level=True))
    tokenizer.add_special_tokens(list(special))
    return tokenizer


def model_folder(folder, template=CHATML, config=None, tokenizer=None):
    folder.mkdir(parents=True, exist_ok=True)
    (tokenizer or byte_tokenizer("<|im_start|>", "<|im_end|>")).save(folder / "tokenizer.json")
    if template:
        (folder / "chat_template.jinja").write_text(template)
    if config:
        (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return folder


def folder_model(folder, **settings):
    return Catalogue(Settings(models={"own": ModelSettings(folder=folder, **settings)})).find("own")


def client_of(catalogue, settings, accounts):
    gateway = Gateway.configured(settings, catalogue, accounts)
    client = create_app(Service(settings, accounts, gateway, Admission())).test_client()
    client.environ_base["HTTP_AUTHORIZATION"] = "Bearer secret"
    return client
