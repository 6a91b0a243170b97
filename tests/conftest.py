import os

# Any message from Vulkan's validation layers then becomes an error. It is read when the driver is first opened.
os.environ["STRATIR_VULKAN_VALIDATION"] = "1"
