FROM python:3.13-slim
# The source is mounted and not copied, so editing it rebuilds nothing.
ENV PATH=/bosn/venv/bin:$PATH PYTHONDONTWRITEBYTECODE=1
