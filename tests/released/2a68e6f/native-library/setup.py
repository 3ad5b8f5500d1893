import setuptools

setuptools.setup(
    name="tables", ext_modules=[setuptools.Extension("tables._native", ["csrc/native.c"])]
)
