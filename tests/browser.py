"""Runs JavaScript in headless Chromium, whose WGSL compiler also enforces rules that `wgpu` does not."""

import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import unquote

PAGE = """<!DOCTYPE html><meta charset="utf-8"><body><script type="module">
const report = (outcome) => console.log("RESULT " + encodeURIComponent(JSON.stringify(outcome)) + " END");
await (async (given) => { BODY })(GIVEN).then((value) => report({ value }), (error) => report({ error: error.stack }));
window.close();
</script>"""

COMPILE = """
const device = await (await navigator.gpu.requestAdapter()).requestDevice();
const errors = {};
for (const [name, code] of Object.entries(given)) {
  const { messages } = await device.createShaderModule({ code }).getCompilationInfo();
  errors[name] = messages.filter((m) => m.type === "error").map((m) => `line ${m.lineNum}: ${m.message}`);
}
return errors;
"""


def page_result(body, given=None):
    """What the body of an async function returns. It can read `given`. Both go through JSON."""
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "check.html")
        before, after = PAGE.split("GIVEN")
        page.write_text(before.replace("BODY", body) + json.dumps(given).replace("<", "\\u003c") + after)
        command = [
            shutil.which("chromium") or "chromium-browser",
            *("--headless", "--no-sandbox", "--enable-unsafe-webgpu", "--enable-logging=stderr"),
            *("--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder}/profile", page.as_uri()),
        ]
        log = subprocess.run(command, capture_output=True, text=True, timeout=180, check=False).stderr
    found = re.search(r"RESULT (\S+) END", log)
    assert found, log
    outcome = json.loads(unquote(found[1]))
    assert "value" in outcome, outcome
    return outcome["value"]


def compile_errors(shaders):
    """For each name in the dict `shaders`, the list of errors in its source."""
    return page_result(COMPILE, shaders)
