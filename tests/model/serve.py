"""`serve.py GGUF PORT THREADS [TEMPLATE]` is llama.cpp's server on loopback, in the venv that install.sh makes."""

import sys
from pathlib import Path

import xllamacpp

params = xllamacpp.CommonParams()
params.model.path, params.hostnames, params.port = sys.argv[1], ["127.0.0.1"], int(sys.argv[2])
params.cpuparams.n_threads = params.cpuparams_batch.n_threads = int(sys.argv[3])
params.n_ctx = 8192
if sys.argv[4:]:
    params.chat_template = Path(sys.argv[4]).read_text()
params.flash_attn_type = xllamacpp.llama_flash_attn_type.LLAMA_FLASH_ATTN_TYPE_DISABLED
# With one slot, every request finds the tools that the last one left in the cache.
params.n_parallel, params.cache_ram_mib = 1, 0
server = xllamacpp.Server(params)
sys.stdin.read()  # The pipe closes however the parent ends.
