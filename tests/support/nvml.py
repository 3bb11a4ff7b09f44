"""Sets what the double of NVML answers."""

from harness import BUILD

HEALTHY = {"present": 1, "busy": 97, "memory": 5 << 30, "clock": 1980, "power": 351250,
           "temperature": 61, "reasons": 0, "ecc": 0}


class Gpus:
    def __init__(self, folder, count):
        self.folder = folder
        self.env = {"NVML_DOUBLE": str(folder), "LD_LIBRARY_PATH": ":".join(
            str(BUILD / "tests/doubles" / double) for double in ("nvml", "cupti"))}
        for number in range(count):
            (folder / str(number)).mkdir(parents=True)
            self.set(number, **HEALTHY)

    def set(self, number, **answers):
        """In the order given. None takes an answer away."""
        for name, answer in answers.items():
            draft, file = self.folder / "draft", self.folder / str(number) / name
            if answer is None:
                file.unlink()
            else:
                draft.write_text(str(answer))
                draft.rename(file)
