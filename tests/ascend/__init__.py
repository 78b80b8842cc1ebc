"""The two judges of the Ascend back end, neither of which needs an NPU: upstream MLIR and Huawei's compiler."""
