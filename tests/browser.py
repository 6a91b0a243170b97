"""Compiles WGSL in headless Chromium, whose compiler enforces rules that `wgpu` does not."""

import json
import re
import shutil
import subprocess
import tempfile
from pathlib import Path
from urllib.parse import unquote

PAGE = """<script type="module">
const device = await (await navigator.gpu.requestAdapter()).requestDevice();
for (const [name, code] of Object.entries(SHADERS)) {
  const { messages } = await device.createShaderModule({ code }).getCompilationInfo();
  const errors = messages.filter((m) => m.type === "error").map((m) => `line ${m.lineNum}: ${m.message}`);
  console.log("RESULT " + encodeURIComponent(JSON.stringify([name, errors])) + " END");
}
window.close();
</script>"""


def compile_errors(shaders):
    """For each name in the dict `shaders`, the list of errors in its source."""
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "check.html")
        page.write_text(PAGE.replace("SHADERS", json.dumps(shaders).replace("<", "\\u003c")))
        command = [
            shutil.which("chromium") or "chromium-browser",
            *("--headless", "--no-sandbox", "--enable-unsafe-webgpu", "--enable-logging=stderr"),
            *("--host-resolver-rules=MAP * ~NOTFOUND", f"--user-data-dir={folder}/profile", page.as_uri()),
        ]
        log = subprocess.run(command, capture_output=True, text=True, timeout=180, check=False).stderr
    errors = dict(json.loads(unquote(found)) for found in re.findall(r"RESULT (\S+) END", log))
    assert errors.keys() == shaders.keys(), log
    return errors
