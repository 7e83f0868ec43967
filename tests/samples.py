"""One small valid file for each parser."""

FCD = """<?xml version="1.0"?>
<!-- <vehicle id="ghost" x="1" y="1"/> -->
<fcd-export>
  <timestep time="0.00"><vehicle id="a&amp;b" x="-10.50" y="20" type="bus"/><person id="p" x="1" y="1"/></timestep>
  <timestep time="00:00:10">
    <vehicle y = '20.00' lane="x>1" x='89.5' id='a&amp;b' type="bus"></vehicle>
    <vehicle id="c" x="500" y="600" type="car"/>
  </timestep>
  <timestep time="15.00"/>
  <timestep time="20.00"><vehicle id="c" x="500" y="700" type="car"/></timestep>
</fcd-export>
"""
NS2 = """# Two nodes
$node_(0) set X_ 0.0
$node_(0) set Y_ 0.0
$node_(0) set Z_ 0.0
$node_(1) set X_ 50
$node_(1) set Y_ 50
$god_ set-dist 0 1 1
$ns_ at 15.0 "$node_(0) setdest 50 100 20"
$ns_ at 10.0 "$node_(0) setdest 100 0 10"
$ns_ at 30.0 "$node_(1) setdest 50 60 1"
"""
EXTERNAL = "0 20 0 100 0 100\n0 a 0 0\n0 b 5 5\n10 a 100 0\n10 b 5 5\n20 a 100 100\n20 b 6 5\n"
CONTACTS = "a,b,start,end\n1,2,10,20\n3,1,15,15\n2,3,40,60\n"
GPS = "vehicle,time,lon,lat\n" + "".join(
    f"{bus},2024-03-15T08:0{at}:00+01:00,13.40{at}1,52.5001\n" for bus in "ab" for at in range(3)
)
GEOJSON = """{"type": "FeatureCollection", "features": [
{"type": "Feature", "properties": {"Name": "Depot"}, "geometry": {"type": "Point", "coordinates": [13.4, 52.5, 30]}},
{"type": "Feature", "properties": null, "geometry": {"type": "MultiPoint", "coordinates": [[13.5, 52.6]]}}]}"""
# Stops A, B and C lie on a meridian, 0.01° and then 0.02° apart.
GTFS = {
    "stops.txt": "stop_id,stop_lat,stop_lon\nA,50.00,8\nB,50.01,8\nC,50.03,8\n",
    "routes.txt": "route_id,route_short_name\nr,Red\n",
    "trips.txt": "route_id,service_id,trip_id,block_id,shape_id\nr,week,out,,\nr,week,back,,\nr,sunday,loop,,s\n",
    "stop_times.txt": "trip_id,arrival_time,departure_time,stop_id,stop_sequence\n"
    "out,23:50:00,23:50:00,A,1\nout,,,B,2\nout,24:05:00,24:05:00,C,10\n"
    "back,24:15:00,24:15:00,C,1\nback,24:25:00,24:27:00,B,2\nback,24:30:00,24:30:00,A,3\n"
    "loop,8:00:00,8:00:00,A,1\nloop,8:10:00,8:10:00,B,2\nloop,8:20:00,8:20:00,A,3\n",
    "shapes.txt": "shape_id,shape_pt_lat,shape_pt_lon,shape_pt_sequence\n"
    "s,50,8,1\ns,50.01,8,2\ns,50.005,8.01,3\ns,50,8,4\n",
    "calendar.txt": "service_id,monday,tuesday,wednesday,thursday,friday,saturday,sunday,start_date,end_date\n"
    "week,1,1,1,1,1,0,0,20240301,20240331\nsunday,0,0,0,0,0,0,1,20240301,20240331\n",
    "calendar_dates.txt": "service_id,date,exception_type\nweek,20240301,2\nsunday,20240301,1\n",
    "frequencies.txt": "trip_id,start_time,end_time,headway_secs\n",
}
THE_ONE = {
    "settings.txt": """# A small town
Scenario.name = town-%%Group.router%%
Scenario.endTime = 2k
Scenario.nrofHostGroups = 3
radio.type = SimpleBroadcastInterface
radio.transmitSpeed : 250k
radio.transmitRange = \\
    50
Group.movementModel = ShortestPathMapBasedMovement
Group.router = EpidemicRouter
Group.bufferSize = 5M
Group.nrofInterfaces = 1
Group.interface1 = radio
Group.speed = 1, 2
Group.waitTime = 0, 10
Group.msgTtl = 20
Group.nrofHosts = 4
Group2.movementModel = MapRouteMovement
Group2.routeFile = route.wkt
Group2.routeType = 2
Group2.routeFirstStop = 0
Group2.speed = 10
Group2.waitTime = 5
Group2.nrofHosts = 1
Group2.bufferSize = 50M
Group3.movementModel = RandomWaypoint
MovementModel.worldSize = 300, 200
MapBasedMovement.nrofMapFiles = 1
MapBasedMovement.mapFile1 = map.wkt
Events.nrof = 1
Events1.class = MessageEventGenerator
Events1.interval = 25,36
Events1.size = 10k
Events1.hosts = 0,4
Events1.tohosts = 3,5
Events1.time = 100,1000
Events1.prefix = M
""",
    "map.wkt": "LINESTRING (1000 500, 1100 500,\n 1100 600)\nPOINT (1 1)\n"
    "MULTILINESTRING ((1100 600, 1000 700, 1000 500), (1100 500, 1.3e3 500))\n",
    "route.wkt": "LINESTRING (1000 500, 1100 600)\n",
}
