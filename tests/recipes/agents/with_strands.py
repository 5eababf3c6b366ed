from strands import Agent, tool
from strands.models.openai import OpenAIModel
from tools import TASK, TOOLS

Agent(OpenAIModel(model_id="gpt-4o"), name="support", tools=[tool(each) for each in TOOLS])(TASK)
