"""Plays one job through LiteLLM's Router. It speaks the same lines as hookline.mjs, which describes them."""

import asyncio
import json
import logging
import os
import sys
import time
from typing import Any

# These keep LiteLLM from fetching anything.
for name in ["MODEL_COST_MAP", "ANTHROPIC_BETA_HEADERS", "AUTOROUTER_PRESETS", "BLOG_POSTS", "POLICY_TEMPLATES"]:
    os.environ[f"LITELLM_LOCAL_{name}"] = "True"

import litellm  # noqa: E402

litellm.telemetry = False
litellm.suppress_debug_info = True
logging.disable(logging.CRITICAL)


def say(message: Any) -> None:
    print(json.dumps(message), flush=True)


async def main() -> None:
    job = json.loads(sys.stdin.readline())
    deployments = [
        {"model_name": "pool", "litellm_params": {"model": f"openai/{job['model']}", "api_base": job["url"], **key}}
        for key in job["keys"]
    ]
    router = litellm.Router(model_list=deployments, num_retries=3, **job["settings"])

    async def converse(number: int, opening: list[dict[str, str]], turns: int, due: float) -> dict[str, Any]:
        await asyncio.sleep(due - time.perf_counter())
        late_ms = (time.perf_counter() - due) * 1000
        messages, cached = list(opening), 0
        try:
            for turn in range(turns):
                reply = await router.acompletion("pool", list(messages), metadata={"session_id": str(number)})
                cached += getattr(reply.usage.prompt_tokens_details, "cached_tokens", 0) or 0
                messages.append({"role": "assistant", "content": reply.choices[0].message.content})
                messages.append({"role": "user", "content": f"Question {turn}"})
        except Exception as error:
            return {"ms": (time.perf_counter() - due) * 1000, "lateMs": late_ms, "cached": cached, "error": str(error)[:200]}
        return {"ms": (time.perf_counter() - due) * 1000, "lateMs": late_ms, "cached": cached}

    for number in range(job["warmUps"]):
        await converse(-1 - number, [{"role": "user", "content": f"Warm up {number}"}], 1, 0)
    say("ready")
    sys.stdin.readline()
    start = time.perf_counter()
    calls = [converse(n, each["opening"], job["turns"], start + each["atMs"] / 1000) for n, each in enumerate(job["talks"])]
    say([await call for call in calls] if job["inTurn"] else await asyncio.gather(*calls))


asyncio.run(main())
