#include "agents/setup/variables.h"

#include <string.h>

#include "platform/self.h"

/* Named even if they are not set now: the agent may later be started from a shell, or in a job, that sets them. */
static const char usual[] =
    "VIRTUAL_ENV CONDA_PREFIX CONDA_DEFAULT_ENV PYENV_VERSION PYTHONPATH PYTHONHOME PYTHONHASHSEED LD_LIBRARY_PATH "
    "LD_PRELOAD CUDA_VISIBLE_DEVICES CUDA_DEVICE_ORDER CUDA_HOME HIP_VISIBLE_DEVICES ROCR_VISIBLE_DEVICES "
    "ZE_AFFINITY_MASK OMP_NUM_THREADS MKL_NUM_THREADS PYTORCH_ALLOC_CONF PYTORCH_CUDA_ALLOC_CONF NCCL_SOCKET_IFNAME "
    "GLOO_SOCKET_IFNAME XDG_CACHE_HOME TORCH_HOME TORCHINDUCTOR_CACHE_DIR TRITON_CACHE_DIR HF_HOME HF_HUB_CACHE "
    "HF_HUB_OFFLINE HF_DATASETS_CACHE WANDB_MODE";

static const char prefixes[] =
    "CUDA_ CUDNN_ CUBLAS_ NVIDIA_ NCCL_ GLOO_ HIP_ HSA_ ROCM_ MIOPEN_ PYTORCH_ TORCH TRITON_ "
    "OMP_ MKL_ KMP_ OPENBLAS_ HF_ TRANSFORMERS_ TOKENIZERS_ ACCELERATE_ JAX_ XLA_ PYTHON";

/* Where data and output are. */
static const char suffixes[] = "_DIR _ROOT _PATH _DATA";

/* An agent withholds these on purpose, so passing one on is for the user to decide. */
static const char secrets[] = "TOKEN SECRET KEY PASSW CREDENTIAL AUTH";

static bool any(sc_arena *arena, const char *words, bool (*matches)(const char *, const char *), const char *name) {
    sc_strings list = sc_split(arena, words, ' ');
    SC_EACH (word, &list)
        if (matches(name, *word))
            return true;
    return false;
}

sc_strings sc_variables_for_training(sc_arena *arena) {
    sc_strings names = sc_split(arena, usual, ' ');
    for (char **entry = sc_self_environment(); *entry; entry++) {
        size_t length = strspn(*entry, "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_");
        const char *name = sc_copy_bytes(arena, *entry, length);
        bool is_secret = any(arena, secrets, sc_contains, name) && !sc_starts_with(name, "TOKENIZERS_");
        if ((*entry)[length] == '=' && !is_secret &&
            (any(arena, prefixes, sc_starts_with, name) || any(arena, suffixes, sc_ends_with, name)))
            sc_strings_add_once(arena, &names, name);
    }
    return names;
}
